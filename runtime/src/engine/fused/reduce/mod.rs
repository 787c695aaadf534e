//! Reductions over any axes. The elements that make up a result are its *terms*.
//!
//! | File | What it does |
//! |---|---|
//! | `direct` | Reduces small arrays of plain rows, without a plan |
//! | `plan` | Orders the loops, and cuts them into tiles |
//! | `tree` | Combines the tiles' partial results pairwise, on any number of threads |
//! | `fold` | Reduces one tile down its columns, and chooses the loops for a type |
//! | `rows` | Reduces one tile along its rows |

mod direct;
mod fold;
mod plan;
mod rows;
#[cfg(test)]
mod tests;
mod tree;

pub use fold::Folder;
pub(super) use fold::{Partial, TermRows};

use super::combine::{Combine, Reduction};
use super::tile::{Tile, TileKernel};
use crate::element::with_type;
use crate::engine::array::{Axis, Layout, Transfer, assert_broadcasts, update_view, write};
use crate::engine::threads::{is_worth_sharing, loop_nanoseconds};
use crate::engine::{Array, DType, Out};
use plan::ReducePlan;
use tree::ReduceTree;

/// A reduction of a kernel's results, or else of the only input.
struct Reduce<'a> {
    /// It suits the type of the terms.
    folder: Folder,
    kernel: Option<&'a TileKernel>,
    inputs: &'a [&'a Array<'a>],
    shape: &'a [usize],
    /// A bit for each reduced axis.
    axes: u32,
}

impl Reduce<'_> {
    /// The type of the terms.
    #[inline]
    fn dtype(&self) -> DType {
        self.kernel.map_or_else(|| self.inputs[0].dtype(), |kernel| kernel.signature.output)
    }

    /// Whether the results are positions.
    #[inline]
    fn is_arg(&self) -> bool {
        matches!(self.folder.reduction, Reduction::ArgMax | Reduction::ArgMin)
    }

    #[inline]
    fn reduces(&self, axis: usize) -> bool {
        self.axes >> axis & 1 != 0
    }

    /// The time on one thread, if so many elements are read or written for each term.
    #[inline]
    fn nanoseconds(&self, accesses: usize) -> usize {
        let cost = self.kernel.map_or(1, |kernel| kernel.cost + 1);
        loop_nanoseconds(self.shape.iter().product(), cost, accesses * self.dtype().width())
    }

    fn fill<'o>(&self, out: Out<'o>) -> Array<'o> {
        assert!(self.folder.suits(self.dtype()));
        assert_eq!(out.dtype(), if self.is_arg() { DType::I64 } else { self.dtype() });
        let kept = self.shape.iter().enumerate();
        let kept = kept.map(|(axis, &size)| if self.reduces(axis) { 1 } else { size });
        assert_eq!(kept.clone().product::<usize>(), out.layout().len());
        let is_small = !is_worth_sharing(self.nanoseconds(2));
        // SAFETY: `out` is exclusive and has an element for each result. Each arm fills it.
        unsafe {
            if self.shape.contains(&0) {
                fill_with_identity(
                    self.folder.reduction,
                    out.dtype(),
                    out.data().as_ptr(),
                    out.layout().len(),
                );
            } else if !(is_small && direct::reduce(self, out.data().as_ptr()).is_some()) {
                self.run(out.part(0, Layout::row_major(kept)).target(), false);
            }
            out.assume_filled()
        }
    }

    /// Writes the results to `target`, or else `adds` them to it.
    ///
    /// # Safety
    /// There must be terms. `target` must be exclusive, have the results' type, broadcast to the
    /// terms along just the reduced axes, and be initialised if this `adds`.
    #[inline(never)]
    unsafe fn run(&self, target: &Array<'_>, adds: bool) {
        let mut plan = ReducePlan::default();
        plan.choose(self, target.layout());
        let tree = ReduceTree { plan: &plan, reduce: self, target, adds };
        // SAFETY: the plan is for this reduction and this target.
        unsafe { tree.run(self.nanoseconds(plan.accesses(self))) }
    }
}

/// Reduces `x` over the axes whose bits are set. Over no elements it gives the identity, or
/// position 0. `out` has an element for each index of the other axes.
pub fn reduce<'o>(folder: Folder, x: &Array<'_>, axes: u32, out: Out<'o>) -> Array<'o> {
    Reduce { folder, kernel: None, inputs: &[x], shape: x.shape(), axes }.fill(out)
}

/// Like [`reduce`], for what `kernel` computes from `inputs`, which broadcast to `shape`. Only one
/// tile of those terms exists at a time.
pub fn map_reduce<'o>(
    folder: Folder,
    kernel: fn(&mut Tile<'_>),
    shape: &[i64],
    inputs: &[&Array<'_>],
    axes: u32,
    out: Out<'o>,
) -> Array<'o> {
    let whole = Layout::row_major(shape.iter().map(|&size| size as usize));
    let (kernel, shape) = (TileKernel::checked(kernel, inputs), whole.sizes());
    assert_broadcasts(inputs, shape);
    Reduce { folder, kernel: Some(&kernel), inputs, shape, axes }.fill(out)
}

/// Adds `value` to a view of `out`, which came from [`Out::over`] and holds floats. An element
/// that the view reaches several times receives every term.
pub fn add_to_view<'o>(
    starts: &[(usize, i64)],
    axes: &[Axis],
    value: &Array<'_>,
    out: Out<'o>,
) -> Array<'o> {
    update_view(starts, axes, value, out, true, &|from, to| {
        let repeats = to.layout().axes().enumerate().filter(|&(_, (size, by))| size > 1 && by == 0);
        let axes = repeats.fold(0, |mask, (axis, _)| mask | 1 << axis);
        let (folder, shape) = (Folder::of_floats(Reduction::Sum, from.dtype()), from.shape());
        // SAFETY: `update_view` passes initialised parts of `out` that overlap only by repeating.
        unsafe {
            match axes {
                0 => write(Transfer::add(from.dtype()), from, to),
                _ => Reduce { folder, kernel: None, inputs: &[from], shape, axes }.run(to, true),
            }
        }
    })
}

/// Fills memory with the result of reducing no terms.
///
/// # Safety
/// `start` must be aligned and exclusive for `len` elements of `dtype`.
pub(super) unsafe fn fill_with_identity(
    reduction: Reduction,
    dtype: DType,
    start: *mut u8,
    len: usize,
) {
    // SAFETY: each arm writes `len` elements of the type.
    unsafe {
        match (reduction, dtype) {
            (Reduction::ArgMax | Reduction::ArgMin, _) => start.write_bytes(0, len * dtype.width()),
            (_, DType::Bool) => start.write_bytes((reduction == Reduction::Min).into(), len),
            _ => with_type!(dtype, number T => {
                let identity = T::IDENTITIES[reduction as usize];
                (0..len).for_each(|at| start.cast::<T>().add(at).write(identity))
            }),
        }
    }
}
