//! Sums of gathered rows. Adding each row where it lies takes half the time of copying it first.

use super::gather::{gather, zeroed};
use super::ids::clamp;
use super::scratch::Scratch;
use super::tasks::for_rows;
use super::walk::CACHED_BYTES;
use super::word::elements;
use crate::Element;
use crate::element::is_type;
use crate::engine::math::with_simd;
use crate::engine::memory::prefetch;
use crate::engine::{Array, MAX_RANK, Out, Result, Site};
use fearless_simd::{Simd, SimdBase, f32x4, f32x8, f32x16, f64x2, f64x8};
use std::mem::MaybeUninit;
use std::ops::Add;

/// The most rows that are added one after another. A longer bag is a sum of such sums.
const BLOCK: usize = 256;
/// How many ids ahead of its use a row is asked for. Short rows in main memory need twice as many.
const LOOKAHEAD: usize = 32;
/// Tables of more bytes than this are likely to be in no cache.
const SHARED_CACHE_BYTES: usize = 24 << 20;
const LINE: usize = 64;

/// `gather(x, ids, axis = 0)` summed over the last axis of `ids`, for floats. The shape of `out`
/// is that of `ids` without its last axis, and then that of `x` without its first.
pub fn gather_sum<'o, T: Element>(
    x: &Array<'_>,
    ids: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (&bag_len, bags) = ids.shape().split_last().expect("an axis to sum over");
    assert!(bags.iter().chain(&x.shape()[1..]).eq(out.target.shape()));
    assert_eq!(x.dtype, out.target.dtype);
    if x.layout.len() == 0 || ids.layout.len() == 0 {
        return Ok(zeroed(out));
    }
    let (height, ids) = (x.shape()[0], ids.row_major(site)?);
    let (len, width) = (ids.layout.len(), x.layout.len() / height);
    if !x.layout.is_row_major() && len < height {
        // Only the rows that are used are copied.
        let rows = gather(x, &ids.reshape(&[len as i64], site)?, 0, rows_of(x, len, site)?, site)?;
        return sum_in_order::<T>(&rows, bags, out, site);
    }
    let aligned = (len >= height && straddles(x, width)).then(|| x.kept_aligned(site)).flatten();
    let table = aligned.map_or_else(|| x.row_major(site), Ok)?;
    if bag_len <= BLOCK {
        sum_blocks::<T>(&table, elements(&ids), bag_len, &mut out);
        // SAFETY: each bag is one block, whose row has been written.
        return Ok(unsafe { out.assume_filled() });
    }
    let mut sums = rows_of(x, len / bag_len * bag_len.div_ceil(BLOCK), site)?;
    sum_blocks::<T>(&table, elements(&ids), bag_len, &mut sums);
    // SAFETY: each block's row has been written.
    sum_in_order::<T>(&unsafe { sums.assume_filled() }, bags, out, site)
}

/// Whether the short rows of `x` would lie on fewer cache lines if it started on one.
#[inline]
fn straddles(x: &Array<'_>, width: usize) -> bool {
    let row_bytes = width * x.dtype.width();
    let grain = 1 << (row_bytes | LINE).trailing_zeros();
    let is_large = x.layout.len().saturating_mul(x.dtype.width()) > CACHED_BYTES / 4;
    is_large && row_bytes <= 16 * LINE && !x.data.addr().get().is_multiple_of(grain)
}

/// Room for `count` rows like those of `x`.
fn rows_of(x: &Array<'_>, count: usize, site: &Site) -> Result<Out<'static>> {
    let (rank, mut shape) = (x.shape().len(), [count as i64; MAX_RANK]);
    (1..rank).for_each(|axis| shape[axis] = x.extent(axis));
    Out::temporary(x.dtype, &shape[..rank], site)
}

/// Sums `rows`, of which each of the `bags` takes as many in turn.
fn sum_in_order<'o, T: Element>(
    rows: &Array<'_>,
    bags: &[usize],
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let len = rows.shape()[0];
    let mut ids = Scratch::with_capacity(len, site)?;
    (0..len as i64).for_each(|id| ids.push(id));
    let mut shape = [len / bags.iter().product::<usize>(); MAX_RANK];
    shape[..bags.len()].copy_from_slice(bags);
    gather_sum::<T>(rows, &Array::from_slice(&ids, &shape[..=bags.len()]), out, site)
}

/// Writes a row of `out` for each block of each bag.
fn sum_blocks<T: Element>(table: &Array<'_>, ids: &[i64], bag_len: usize, out: &mut Out<'_>) {
    let width = table.layout.len() / table.shape()[0];
    // From each width on, the fewest vectors that cover a row, as far as registers allow.
    macro_rules! by_strips {
        ($T:ty: $($from:literal => $count:literal x $lanes:literal),*) => {{
            let bags = Bags::<$T> { table: elements(table), width, ids, bag_len };
            let strips = match width {
                $($from.. => Bags::sum_strips::<$count, $lanes>,)*
                0 => unreachable!("the table is not empty"),
            };
            let cost = bag_len.min(BLOCK).saturating_mul(500 + 10 * width * size_of::<$T>());
            for_rows(out.as_uninit(), width, cost, |first, out| strips(bags, first, out));
        }};
    }
    if is_type!(T, F32) {
        by_strips!(f32:
            113 => 8 x 16, 97 => 7 x 16, 81 => 6 x 16, 65 => 5 x 16, 49 => 4 x 16, 33 => 3 x 16,
            17 => 2 x 16, 16 => 1 x 16, 8 => 2 x 8, 4 => 2 x 4, 2 => 2 x 2, 1 => 1 x 1)
    } else {
        by_strips!(f64: 57 => 8 x 8, 25 => 4 x 8, 9 => 2 x 8, 3 => 2 x 2, 1 => 1 x 1)
    }
}

/// Floats that are added `LANES` at a time.
trait Lanes<const LANES: usize>: Element + Add<Output = Self> {
    #[inline(always)]
    fn add_lanes(_: impl Simd, mut sums: [Self; LANES], terms: [Self; LANES]) -> [Self; LANES] {
        for lane in 0..LANES {
            sums[lane] = sums[lane] + terms[lane];
        }
        sums
    }
}

impl Lanes<1> for f32 {}
impl Lanes<2> for f32 {}
impl Lanes<1> for f64 {}

/// Left to itself, the optimiser may make vectors across a strip rather than along it.
macro_rules! vectors {
    ($($T:ident $LANES:literal $Vector:ident),*) => {$(
        impl Lanes<$LANES> for $T {
            #[inline(always)]
            fn add_lanes(simd: impl Simd, sums: [$T; $LANES], terms: [$T; $LANES]) -> [$T; $LANES] {
                ($Vector::load_array(simd, sums) + $Vector::load_array(simd, terms)).to_array()
            }
        }
    )*};
}
vectors!(f32 4 f32x4, f32 8 f32x8, f32 16 f32x16, f64 2 f64x2, f64 8 f64x8);

#[derive(Clone, Copy)]
struct Bags<'a, T> {
    table: &'a [T],
    width: usize,
    ids: &'a [i64],
    bag_len: usize,
}

impl<T: Element> Bags<'_, T> {
    /// Fills `out` with the sums of the blocks from `first` on, a strip of `N` vectors at a time.
    /// The last vector of a strip, and the last strip of a row, may overlap the one before.
    fn sum_strips<const N: usize, const LANES: usize>(
        self,
        first: usize,
        out: &mut [MaybeUninit<T>],
    ) where
        T: Lanes<LANES>,
    {
        let Self { table, width, bag_len, .. } = self;
        let (span, last) = (width.min(N * LANES), table.len() / width - 1);
        assert!(LANES <= span && (N - 1) * LANES <= span);
        let place = move |vector: usize| if vector + 1 < N { vector * LANES } else { span - LANES };
        let far = size_of_val(table) > CACHED_BYTES;
        let ahead = LOOKAHEAD << usize::from(N <= 4 && size_of_val(table) > SHARED_CACHE_BYTES);
        // Whether a strip can reach into one more cache line than it has vectors.
        let starts = table.as_ptr().addr() | (width * size_of::<T>()) | LINE;
        let spills = LANES * size_of::<T>() == LINE
            && span * size_of::<T>() + LINE - (1 << starts.trailing_zeros()) > N * LINE;
        let blocks = bag_len.div_ceil(BLOCK);
        with_simd!(|simd, _| {
            // Copies, which the stores below cannot change.
            let (Self { table, width, ids, bag_len }, place) = (self, place);
            let (span, last, far, ahead, spills) = (span, last, far, ahead, spills);
            let (mut bag_start, mut within) = (first / blocks * bag_len, first % blocks * BLOCK);
            for out in out.chunks_exact_mut(width) {
                let (start, len) = (bag_start + within, BLOCK.min(bag_len - within));
                let own = &ids[start..][..len];
                let coming = &ids[(start + ahead).min(ids.len() - len)..][..len];
                let mut next = 0;
                while next < width {
                    let left = next.min(width - span);
                    let strip = table.as_ptr().wrapping_add(left);
                    let mut sums = [[T::default(); LANES]; N];
                    for at in 0..len {
                        if far {
                            let offset = (coming[at] as usize).wrapping_mul(width);
                            let row = strip.wrapping_add(offset);
                            for vector in 0..N - 1 {
                                prefetch(row.wrapping_add(vector * LANES));
                            }
                            if spills {
                                prefetch(row.wrapping_add((N - 1) * LANES));
                            }
                            prefetch(row.wrapping_add(span - 1));
                        }
                        let row = strip.wrapping_add(clamp(own[at], last) * width);
                        for (vector, sums) in sums.iter_mut().enumerate() {
                            // SAFETY: the row is the table's, and the vector is within it.
                            let terms = unsafe { *row.add(place(vector)).cast::<[T; LANES]>() };
                            *sums = T::add_lanes(simd, *sums, terms);
                        }
                    }
                    for (vector, &sums) in sums.iter().enumerate() {
                        // SAFETY: `out` is a row too.
                        unsafe { *out.as_mut_ptr().add(left + place(vector)).cast() = sums };
                    }
                    next += span;
                }
                within += len;
                if within == bag_len {
                    (bag_start, within) = (bag_start + bag_len, 0);
                }
            }
        });
    }
}
