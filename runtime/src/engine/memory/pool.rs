//! Each thread's idle blocks. A block that was used last is likeliest to be in this core's cache.

use super::buffer::{Block, Origin};
use super::store::{Kind, Store};
use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// A pool is searched from end to end, so its length is bounded. A transformer's training step
/// has about a hundred blocks.
const MOST_BLOCKS: usize = 256;

thread_local! {
    static BLOCKS: Arc<Store> = Store::new(Kind::Idle);
    /// Spare `Arc`s whose blocks own nothing. By reusing them, a result costs one allocation, and a
    /// `&mut` argument none.
    static HEADERS: RefCell<Vec<Arc<Block>>> = const { RefCell::new(Vec::new()) };
}

/// The most recently used block of this origin and alignment whose size is in the range.
pub(super) fn take(
    origin: Origin,
    align: usize,
    bytes: RangeInclusive<usize>,
) -> Option<Arc<Block>> {
    let fits = |block: &Block| {
        (block.origin, block.layout.align()) == (origin, align)
            && bytes.contains(&block.layout.size())
    };
    BLOCKS.try_with(|store| store.take(fits)).ok().flatten()
}

/// Keeps a block that nothing else owns, if there is room.
pub(super) fn put(block: Arc<Block>) {
    let _ = BLOCKS.try_with(|store| store.put_idle(block, MOST_BLOCKS));
}

/// Puts `block` in an `Arc`, which is a spare one if there is any.
pub(super) fn with_header(block: Block) -> Arc<Block> {
    let Ok(Some(mut header)) = HEADERS.try_with(|headers| headers.borrow_mut().pop()) else {
        return Arc::new(block);
    };
    *Arc::get_mut(&mut header).expect("the pool owns its headers") = block;
    header
}

/// Keeps an `Arc` whose block owns no memory, for [`with_header`] to reuse.
pub(super) fn put_header(header: Arc<Block>) {
    let _ = HEADERS.try_with(|headers| {
        let headers = &mut *headers.borrow_mut();
        headers.extend((headers.len() < MOST_BLOCKS).then_some(header));
    });
}
