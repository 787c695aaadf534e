//! Reductions over any axes.

use super::direct;
use super::fold::Fold;
use super::number::{MAX, MIN, Number, PROD, SUM};
use super::plan::{Plan, Terms};
use super::tile::{Described, Kernel};
use super::tree::Tree;
use crate::element::with_type;
use crate::engine::array::{Axis, Layout, Transfer, assert_broadcasts, update_view, write};
use crate::engine::threads::{is_worth_sharing, loop_nanoseconds};
use crate::engine::{Array, DType, MAX_RANK, Out};
use arrayvec::ArrayVec;

/// How elements combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Integers wrap.
    Sum,
    /// Integers wrap.
    Prod,
    /// NaN propagates. For `bool` it is "any".
    Max,
    /// NaN propagates. For `bool` it is "all".
    Min,
    /// The `i64` position of the first NaN, or else of the first greatest element.
    ArgMax,
    /// The `i64` position of the first NaN, or else of the first least element.
    ArgMin,
}

impl Reduction {
    fn searches(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }
}

/// Reduces `x` over the axes whose bits are set. Over no elements it gives the identity, or
/// position 0. `out` has an element for each index of the other axes.
pub fn reduce<'o>(reduction: Reduction, x: &Array<'_>, axes: u32, out: Out<'o>) -> Array<'o> {
    let searches = reduction.searches();
    let terms = Terms { kernel: None, inputs: &[x], shape: x.shape(), axes, searches };
    fill(reduction, &terms, out)
}

/// Like [`reduce`], for what `kernel` computes from `inputs`, which broadcast to `shape`. Only a
/// tile of it exists at a time.
pub fn map_reduce<'o>(
    reduction: Reduction,
    kernel: Kernel,
    shape: &[i64],
    inputs: &[&Array<'_>],
    axes: u32,
    out: Out<'o>,
) -> Array<'o> {
    let whole = Layout::row_major(shape.iter().map(|&size| size as usize));
    let (kernel, shape) = (Described::new(kernel, inputs), whole.sizes());
    assert_broadcasts(inputs, shape);
    let searches = reduction.searches();
    fill(reduction, &Terms { kernel: Some(&kernel), inputs, shape, axes, searches }, out)
}

/// Sums the floats that `kernel` adds up through [`Tile::sum`](super::Tile::sum). Where the shapes
/// allow, a vector of results stays in registers while the terms pass.
pub fn broadcast_sum<'o>(
    kernel: Kernel,
    shape: &[i64],
    inputs: &[&Array<'_>],
    axes: u32,
    out: Out<'o>,
) -> Array<'o> {
    map_reduce(Reduction::Sum, kernel, shape, inputs, axes, out)
}

fn fill<'o>(reduction: Reduction, terms: &Terms<'_>, out: Out<'o>) -> Array<'o> {
    let dtype = out.dtype();
    assert_eq!(dtype, if terms.searches { DType::I64 } else { terms.dtype() });
    let kept = terms.shape.iter().enumerate();
    let kept = kept.map(|(axis, &size)| if terms.reduces(axis) { 1 } else { size });
    assert_eq!(kept.clone().product::<usize>(), out.layout().len());
    let (len, fold) = (terms.shape.iter().product(), Fold::new(reduction, terms.dtype()));
    let brief = !terms.searches
        && !terms.kernel.is_some_and(|kernel| kernel.signature.sums)
        && !is_worth_sharing(loop_nanoseconds(len, terms.cost(), 2 * dtype.width()));
    // SAFETY: `out` has an element for each result, and each arm fills it.
    unsafe {
        if len == 0 {
            fill_with_identity(reduction, out.target());
        } else if !(brief && direct::reduce(terms, &fold, out.data().as_ptr()).is_some()) {
            run(reduction, terms, out.part(0, Layout::row_major(kept)).target(), false);
        }
        out.assume_filled()
    }
}

/// Adds the sums of `x` over `axes` to `target`, which has its shape and stride 0 along those.
///
/// # Safety
/// `target` must be exclusive, initialised and not empty, and overlap itself along no other axis.
unsafe fn add_sums(x: &Array<'_>, axes: u32, target: &Array<'_>) {
    let terms = Terms { kernel: None, inputs: &[x], shape: x.shape(), axes, searches: false };
    // SAFETY: the caller's promise is passed on.
    unsafe { run(Reduction::Sum, &terms, target, true) }
}

/// # Safety
/// As for [`Tree::run`].
#[inline(never)]
unsafe fn run(reduction: Reduction, terms: &Terms<'_>, target: &Array<'_>, adds: bool) {
    let mut plan = Plan::default();
    plan.choose(terms, target.layout(), reduction == Reduction::Sum);
    let (fold, len) = (Fold::new(reduction, terms.dtype()), terms.shape.iter().product());
    let time = loop_nanoseconds(len, terms.cost(), plan.traffic(terms));
    // SAFETY: the caller's promise is passed on.
    unsafe { Tree { plan: &plan, terms, fold, target, adds }.run(time) }
}

/// # Safety
/// `target` must be exclusive and row-major.
pub(super) unsafe fn fill_with_identity(reduction: Reduction, target: &Array<'_>) {
    let fill = |identity: Array<'_>| {
        let shape: ArrayVec<_, MAX_RANK> = target.shape().iter().map(|&size| size as i64).collect();
        // SAFETY: the caller vouches for the target, and the source repeats one element.
        unsafe { write(Transfer::copy(identity.dtype()), &identity.stretch(&shape), target) }
    };
    let join = match reduction {
        Reduction::Sum | Reduction::ArgMax | Reduction::ArgMin => SUM,
        Reduction::Prod => PROD,
        Reduction::Max => MAX,
        Reduction::Min => MIN,
    };
    match target.dtype() {
        DType::Bool => fill(Array::scalar(&(join == MIN))),
        dtype => with_type!(dtype, number T => fill(Array::scalar(&T::IDENTITIES[join as usize]))),
    }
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
        // SAFETY: `update_view` passes initialised parts of `out` that overlap only by repeating.
        unsafe {
            match repeats.fold(0, |mask, (axis, _)| mask | 1 << axis) {
                0 => write(Transfer::add(from.dtype()), from, to),
                repeats => add_sums(from, repeats, to),
            }
        }
    })
}
