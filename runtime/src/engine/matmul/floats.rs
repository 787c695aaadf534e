//! Running the kernel that was chosen for a matmul of floats.

use super::choose::{self, Method};
use super::microkernel::Update;
use super::problem::{Operand, Piece, Problem};
use super::rhs::Rhs;
use super::schedule::{Grain, PACK_NANOSECONDS, READ_NANOSECONDS, Schedule};
use super::{batched, blocking, gemm, gemv, skinny};
use crate::engine::cpu::{PrefetchQueue, Real, TILE_ROWS, Widths};
use crate::engine::memory::Buffer;
use crate::engine::{Result, Site};

/// Roughly, the vector multiply-adds in a nanosecond: two a cycle, at 2.5 GHz.
const VECTORS_PER_NANOSECOND: usize = 5;
/// The fewest terms in a part of a split depth. Each part adds a pass over the result, which GEMM
/// makes about this often anyway.
const PART_DEPTH: usize = 512;
/// A part is also this many times as deep as the result is long. Otherwise cutting the result is
/// as good, and needs no partial sums.
const PART_ASPECT: usize = 2;

/// A matmul whose method has been chosen.
pub(super) struct Matmul<'a> {
    pub problem: &'a Problem,
    pub method: Method,
    /// The rows of the whole, if the problem is one block of them. All that affects the bits is
    /// decided from this.
    pub all_rows: usize,
    /// The whole of `b`, as `prepack` lays it out.
    pub packed: Option<&'a Buffer>,
    /// Only GEMM can do other than overwrite.
    pub update: Update,
    /// What GEMM prefetches for a row group, if `b` needs no prefetching itself.
    pub upcoming: Option<&'a PrefetchQueue>,
    pub site: &'a Site,
}

impl Matmul<'_> {
    /// Fills `c`. Panics if the method does not suit the problem.
    ///
    /// # Safety
    /// The problem must be valid, with some depth and a `c` of `T`s. That must be a whole row-major
    /// array if it is overwritten, and initialised if not. `a` and `b` must give each item's
    /// matrices, with the sizes and strides of the problem's. A plain one must be the problem's own.
    #[inline]
    pub unsafe fn run<T: Real, A: Rhs<T>, B: Rhs<T>>(
        &self,
        a: &(impl Fn(usize) -> A + Sync),
        b: &(impl Fn(usize) -> B + Sync),
        widths: Widths,
    ) -> Result<()> {
        let Self { problem, method, update, site, .. } = *self;
        assert!(
            update == Update::Overwrite || matches!(method, Method::Gemm | Method::GemmInPlace)
        );
        // SAFETY: the problem is valid, and the pieces of a schedule are apart.
        let kernel = |piece: &Piece| unsafe {
            match method {
                Method::Gemm | Method::GemmInPlace => gemm::compute(self, a, b, piece, widths),
                Method::Skinny(side) => skinny::compute(problem, a, b, piece, side, site),
                _ if const { !A::IS_PLAIN } => panic!("{method:?} reads `a` in place"),
                Method::Gemv => gemv::compute(problem, b, piece, widths.lanes, site),
                Method::Dots => skinny::compute_dots(problem, b, piece),
                _ if const { !B::IS_PLAIN } => panic!("{method:?} reads `b` in place"),
                Method::Batched => batched::compute(problem, b, piece),
            }
        };
        // SAFETY: `c` is as the caller promised, and each kernel fills its piece.
        unsafe { self.schedule(widths).run(&kernel, site) }
    }

    /// [`run`](Self::run) on the problem's own operands.
    ///
    /// # Safety
    /// As for that, and both must hold `T`s.
    #[inline]
    pub unsafe fn run_plain<T: Real>(&self, widths: Widths) -> Result<()> {
        let Problem { a, b, .. } = self.problem;
        // SAFETY: the caller's conditions are the same.
        unsafe { self.run(&|item| a.matrix::<T>(item), &|item| b.matrix::<T>(item), widths) }
    }

    /// How to cut the work. The depth is split only if `c` is overwritten.
    #[inline]
    fn schedule(&self, widths: Widths) -> Schedule<'_> {
        let [_, m, _, n] = self.problem.sizes();
        let packs_b = self.method.packs_rhs() && self.packed.is_none();
        let part_depth = PART_DEPTH.max(PART_ASPECT * self.all_rows.max(n));
        let cost = |packs| if packs { PACK_NANOSECONDS } else { READ_NANOSECONDS };
        let gemm = Grain {
            units: [TILE_ROWS, widths.panel],
            part_depth: if self.update == Update::Overwrite { part_depth } else { usize::MAX },
            speed: VECTORS_PER_NANOSECOND * widths.lanes,
            costs: [cost(blocking::packs_lhs(&self.problem.a.columns, n)), cost(packs_b)],
        };
        let grain = match self.method {
            Method::Gemm | Method::GemmInPlace => gemm,
            Method::Dots => Grain { part_depth: skinny::longest_span(), ..gemm },
            Method::Gemv => Grain {
                units: [m, widths.panel],
                part_depth: gemv::part_depth(self.problem, self.all_rows),
                costs: [gemv::ROW_START_NANOSECONDS / m as f32, READ_NANOSECONDS],
                ..gemm
            },
            Method::Skinny(side) => Grain {
                units: side.units(m, n),
                part_depth: part_depth.max(skinny::longest_span()),
                ..gemm
            },
            Method::Batched => Grain { units: [m, n], speed: batched::SPEED, ..gemm },
        };
        Schedule::new(self.problem, grain, self.all_rows)
    }
}

/// Subtracts `a b` from `c`.
///
/// # Safety
/// The three must hold `T`s and make a valid [`Problem`] with some depth. `c` must be initialised.
pub(crate) unsafe fn subtract_matmul<T: Real>([a, b, c]: [Operand; 3], site: &Site) -> Result<()> {
    let problem = &Problem { a, b, c, dtype: T::DTYPE, is_swapped: false };
    let (all_rows, update, widths) = (a.rows.len, Update::Subtract, Widths::of::<T>());
    let method = choose::gemm_method::<T>(&b, all_rows, widths);
    let matmul = Matmul { problem, method, all_rows, packed: None, update, upcoming: None, site };
    // SAFETY: the caller's conditions are the same.
    unsafe { matmul.run_plain::<T>(widths) }
}
