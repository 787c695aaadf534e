//! Packed copies of weights, kept from one call to the next.

use super::pack::{Panels, pack_for_tiles};
use super::problem::Operand;
use super::vector::{Real, Widths};
use crate::engine::loops::parallel;
use crate::engine::memory::{Buffer, HUGE_PAGE};
use crate::engine::{Array, Out, Result, Site, loops};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The most bytes that all caches hold together.
const BUDGET: usize = 256 << 20;
/// The most bytes in one copy.
const LARGEST: usize = BUDGET / 4;
/// The most views of one tensor that have a copy.
const VIEWS: usize = 4;
/// From this many rows on, packing afresh is too small a share of a product to spend memory on.
const MANY_ROWS: usize = 512;

static HELD: AtomicUsize = AtomicUsize::new(0);

/// A tensor's slot for copies of itself, packed for products.
///
/// # Memory
/// A view is copied the second time that it is the right operand of a product of 9 to 511 rows or
/// the filters of a convolution, if the tensor has not changed in between. The copy lasts until the
/// tensor is changed or dropped. So it is with a table whose rows are summed in bags, at
/// least as many at a time as it has. It is as large as the view, with its columns rounded up to a
/// tile's, but 3 by 3 filters may take up to four times their size. A tensor has copies of at most
/// four views, none over 64 MiB, and the whole process at most 256 MiB of them. Past that, kernels
/// pack afresh, with the same results. Filters of 2 MiB or more are copied the first time.
#[derive(Default)]
pub struct WeightCache {
    /// Two bits for each view that has been used, chosen by its hash.
    seen: AtomicU64,
    first: OnceLock<Box<Entry>>,
}

struct Entry {
    view: View,
    packed: Buffer,
    _share: Share,
    next: OnceLock<Box<Entry>>,
}

/// All that a copy's contents depend on: which kernel it is for, and an address, sizes and strides.
pub(super) type View = [usize; 12];

/// Bytes that count against the budget.
struct Share(usize);

impl Share {
    fn take(bytes: usize) -> Option<Self> {
        let add = |held: usize| held.checked_add(bytes).filter(|&total| total <= BUDGET);
        HELD.fetch_update(Relaxed, Relaxed, add).ok().map(|_| Self(bytes))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Relaxed);
    }
}

impl WeightCache {
    /// Forgets the copies. To be called on any mutable access to the tensor.
    #[inline]
    pub(crate) fn clear(&mut self) {
        *self.seen.get_mut() = 0;
        self.first.take();
    }

    /// Notes a use of `b` in a product of `rows` rows, and returns its copy if it has earned one.
    ///
    /// # Safety
    /// `b` must be a readable view of this cache's tensor, with single rows and columns.
    pub(super) unsafe fn packed<T: Real>(
        &self,
        b: &Operand,
        rows: usize,
        widths: Widths,
        site: &Site,
    ) -> Option<&Buffer> {
        let [row_step, column_step] = [b.rows.step, b.columns.step].map(|step| step as usize);
        let mut view = View::default();
        view[1..6].copy_from_slice(&[
            b.data.addr(),
            b.rows.len,
            row_step,
            b.columns.len,
            column_step,
        ]);
        // SAFETY: the caller's promise. The buffer has the size asked for.
        let fill = |packed: &Buffer| unsafe { pack_whole::<T>(b, packed, widths) };
        self.kept(
            view,
            packed_bytes::<T>(b, widths),
            rows < MANY_ROWS,
            &|packed| {
                fill(packed);
                Ok(())
            },
            site,
        )
    }

    /// Notes a use of `view`, and returns its copy if it has one. If it is `wanted` and has earned
    /// one, that is made by `fill`.
    pub(super) fn kept(
        &self,
        view: View,
        bytes: usize,
        wanted: bool,
        fill: &dyn Fn(&Buffer) -> Result<()>,
        site: &Site,
    ) -> Option<&Buffer> {
        let (mut slot, mut views) = (&self.first, 0);
        while let Some(entry) = slot.get() {
            if entry.view == view {
                return Some(&entry.packed);
            }
            (slot, views) = (&entry.next, views + 1);
        }
        if !wanted || bytes > LARGEST || views == VIEWS || !self.has_seen(view) {
            return None;
        }
        let share = Share::take(bytes)?;
        // The copy is a luxury, so a refusal of memory is no error.
        let packed =
            Buffer::for_vec(bytes, if bytes < HUGE_PAGE { 64 } else { HUGE_PAGE }, site).ok()?;
        fill(&packed).ok()?;
        // Packing inside `get_or_init` could deadlock, as a waiting thread takes on other work.
        let entry = Box::new(Entry { view, packed, _share: share, next: OnceLock::new() });
        let entry = slot.get_or_init(|| entry);
        (entry.view == view).then_some(&entry.packed)
    }

    /// Records the view. A rare false yes only makes a copy one use early.
    pub(super) fn has_seen(&self, view: View) -> bool {
        let mix = |hash: u64, &word: &usize| {
            (hash.rotate_left(29) ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let hash = view.iter().fold(0, mix);
        let bits = 1 << (hash >> 58) | 1 << (hash >> 52 & 63);
        self.seen.fetch_or(bits, Relaxed) & bits == bits
    }

    #[cfg(test)]
    pub(super) fn is_filled(&self) -> bool {
        self.first.get().is_some()
    }
}

impl Array<'_> {
    /// Notes a use of this row-major weight, and returns a copy that starts on a cache line, if it
    /// does not itself and has earned one.
    pub(in crate::engine) fn kept_aligned(&self, site: &Site) -> Option<Array<'_>> {
        let (address, bytes) = (self.data.addr().get(), self.layout.len() * self.dtype.width());
        let cache = self.cache.filter(|_| self.layout.is_row_major() && address % 64 != 0)?;
        let within = |copy: &Buffer| Array { data: copy.start(), cache: None, ..self.borrowed() };
        let fill = |copy: &Buffer| {
            loops::copy(self, Out { target: within(copy), initialised: false });
            Ok(())
        };
        let mut view = View::default();
        view[..3].copy_from_slice(&[usize::MAX, address, bytes]);
        cache.kept(view, bytes, true, &fill, site).map(within)
    }
}

/// A copy of `b` in pooled memory, unless it is too large to be worth its room.
///
/// # Safety
/// `b` must be readable.
pub(super) unsafe fn packed_for_now<T: Real>(
    b: &Operand,
    widths: Widths,
    site: &Site,
) -> Result<Option<Buffer>> {
    let bytes = packed_bytes::<T>(b, widths);
    if bytes > LARGEST.min(crate::allocation_limit()) / 2 {
        return Ok(None);
    }
    let packed = Buffer::pooled(bytes, site)?;
    // SAFETY: the caller's promise. The buffer has the size asked for.
    unsafe { pack_whole::<T>(b, &packed, widths) };
    Ok(Some(packed))
}

fn packed_bytes<T>(b: &Operand, widths: Widths) -> usize {
    (b.columns.len.next_multiple_of(widths.panel) * size_of::<T>()).saturating_mul(b.rows.len)
}

unsafe fn pack_whole<T: Real>(b: &Operand, packed: &Buffer, widths: Widths) {
    const COLUMNS: usize = 256;
    let (k, n) = (b.rows.len, b.columns.len);
    parallel::for_each(n.div_ceil(COLUMNS), k * n / 4, &|index| {
        let whole = Panels::<T>::for_tiles(packed.start().cast().as_ptr(), k, widths);
        let columns = index * COLUMNS..n.min((index + 1) * COLUMNS);
        let to = Panels { data: whole.address(0, columns.start), ..whole };
        // SAFETY: `b` is readable, the buffer has `packed_bytes`, and each task has its own panels.
        unsafe { pack_for_tiles(b.matrix(0), 0..k, columns, to, widths) };
    });
}
