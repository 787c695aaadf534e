//! Waiting for another thread, by polling for a moment and then sleeping.
//!
//! To sleep and be woken costs far more than a small element does, and would be paid for each.

use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, TrySendError};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

/// About what sleeping would cost.
const PATIENCE: Duration = Duration::from_micros(30);

/// Whether anybody was listening.
pub(super) fn send<T>(sender: &SyncSender<T>, mut message: T) -> bool {
    let mut since = None;
    loop {
        match sender.try_send(message) {
            Err(TrySendError::Full(back)) if pause(&mut since) => message = back,
            Err(TrySendError::Full(back)) => return sender.send(back).is_ok(),
            outcome => return outcome.is_ok(),
        }
    }
}

/// `None` once every sender is gone.
pub(super) fn receive<T>(receiver: &Receiver<T>) -> Option<T> {
    let mut since = None;
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) if pause(&mut since) => {}
            outcome => return outcome.or_else(|_| receiver.recv()).ok(),
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let mut since = None;
    loop {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::WouldBlock) if pause(&mut since) => {}
            Err(_) => break,
        }
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives way to other threads, and says whether to poll again.
fn pause(since: &mut Option<Instant>) -> bool {
    let since = since.get_or_insert_with(Instant::now);
    thread::yield_now();
    since.elapsed() < PATIENCE
}
