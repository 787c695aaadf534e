//! Running the kernel that was chosen for a matmul of floats.

use super::choose::{self, Method};
use super::epilogue::Epilogue;
use super::gemm::{Gemm, RhsSource};
use super::microkernel::Update;
use super::problem::{Operand, Problem};
use super::rhs::Rhs;
use super::schedule::{Grain, Kernel, PACK_NANOSECONDS, READ_NANOSECONDS, Schedule};
use super::{batched, blocking, gemv, prepack, skinny};
use crate::engine::cpu::{Real, TILE_ROWS, Widths};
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
    pub epilogue: Option<Epilogue<'a>>,
    pub site: &'a Site,
}

impl Matmul<'_> {
    /// Fills `c`. Panics if the method does not suit the problem.
    ///
    /// # Safety
    /// The problem must be valid, with some depth and a `c` of `T`s that is a whole row-major
    /// array. `b` must give each item's matrix, with the sizes and strides of `problem.b`.
    #[inline]
    pub unsafe fn run<T: Real, R: Rhs<T>>(
        &self,
        b: &(impl Fn(usize) -> R + Sync),
        widths: Widths,
    ) -> Result<()> {
        let Self { problem, site, .. } = *self;
        let run = |kernel: Kernel<'_>| {
            // SAFETY: `c` is as the caller promised, and each kernel fills its piece.
            unsafe { self.schedule(true, widths).run(kernel, self.epilogue, site) }
        };
        // SAFETY: the problem is valid, and the pieces of a schedule are apart.
        unsafe {
            match self.method {
                Method::Gemm | Method::GemmInPlace => self.gemm(b, Update::Overwrite, widths),
                Method::Gemv => run(&|piece| gemv::compute(problem, b, piece, widths.lanes, site)),
                Method::Skinny(side) => {
                    run(&|piece| skinny::compute(problem, b, piece, side, site))
                }
                Method::Dots => run(&|piece| skinny::compute_dots(problem, b, piece)),
                Method::Batched => run(&|piece| batched::compute(problem, b, piece)),
            }
        }
    }

    /// # Safety
    /// As for [`Self::run`], but a `c` that is subtracted from may have gaps between its rows.
    unsafe fn gemm<T: Real, R: Rhs<T>>(
        &self,
        b: &(dyn Fn(usize) -> R + Sync),
        update: Update,
        widths: Widths,
    ) -> Result<()> {
        let Self { problem, site, .. } = *self;
        let source = match self.packed {
            _ if !self.method.packs_rhs() => RhsSource::InPlace,
            Some(buffer) => RhsSource::Prepacked(prepack::panels(buffer, &problem.b, widths)),
            None => RhsSource::PackEachBlock,
        };
        let schedule = self.schedule(update == Update::Overwrite, widths);
        let max_depth = blocking::max_depth::<T>(self.method, self.all_rows);
        let gemm = Gemm { problem, b, source, max_depth, update, widths };
        // SAFETY: the problem is valid, and the pieces of a schedule are apart.
        unsafe { schedule.run(&|piece| gemm.compute(piece, site), self.epilogue, site) }
    }

    /// How to cut the work. The depth is left whole unless it `splits`.
    #[inline]
    fn schedule(&self, splits: bool, widths: Widths) -> Schedule<'_> {
        let [_, m, _, n] = self.problem.sizes();
        let packs_b = self.method.packs_rhs() && self.packed.is_none();
        let part_depth = PART_DEPTH.max(PART_ASPECT * self.all_rows.max(n));
        let cost = |packs| if packs { PACK_NANOSECONDS } else { READ_NANOSECONDS };
        let gemm = Grain {
            units: [TILE_ROWS, widths.panel],
            part_depth: if splits { part_depth } else { usize::MAX },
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
        Schedule::new(self.problem, grain, self.all_rows, self.epilogue.is_some())
    }
}

/// Subtracts `a b` from `c`.
///
/// # Safety
/// The three must hold `T`s and make a valid [`Problem`] with some depth. `c` must be initialised.
pub(crate) unsafe fn subtract_matmul<T: Real>([a, b, c]: [Operand; 3], site: &Site) -> Result<()> {
    let (problem, widths) =
        (&Problem { a, b, c, dtype: T::DTYPE, is_swapped: false }, Widths::of::<T>());
    let (all_rows, method) = (a.rows.len, choose::gemm_method::<T>(&b, a.rows.len, widths));
    let matmul = Matmul { problem, method, all_rows, packed: None, epilogue: None, site };
    // SAFETY: the caller's conditions are those of `gemm`.
    unsafe { matmul.gemm(&|item| b.matrix::<T>(item), Update::Subtract, widths) }
}
