//! Filters that are stored narrow.
//!
//! The kernels are those of `f32`, so the result has the same bits. Each widens a few filters just
//! before it uses them. No packed copy is kept, since it would be larger than the weights.

use crate::engine::math::Narrow;
use crate::engine::matmul::{Operand, Panels, pack_transposed, widened};
use crate::engine::{Array, DType, Out, Result, Site, matmul_widening};
use std::ops::Range;

type Matmul = for<'o> fn(&Array<'_>, &Array<'_>, usize, usize, Out<'o>, &Site) -> Result<Array<'o>>;

/// The functions that read one narrow type. Only they are compiled for it, and not the kernels.
#[derive(Clone, Copy)]
pub(super) struct Widening {
    /// A row-major copy in `f32`.
    pub copy: fn(&Array<'_>, &Site) -> Result<Array<'static>>,
    pub pack_transposed: unsafe fn(&Operand, Range<usize>, Range<usize>, Panels<f32>),
    /// Its left operand is narrow.
    pub matmul: Matmul,
    pub dtype: DType,
}

impl Widening {
    pub fn of<W: Narrow>() -> Self {
        assert!(!W::DTYPE.is_quantised());
        Self {
            copy: widened::<W>,
            pack_transposed: pack_transposed::<W>,
            matmul: matmul_widening::<W, true>,
            dtype: W::DTYPE,
        }
    }

    /// The type that kernels read from `w`. Panics if `widening` is for another type than its own.
    pub fn dtype_read(widening: Option<Self>, w: &Array<'_>) -> DType {
        assert!(widening.is_none_or(|widening| widening.dtype == w.dtype()));
        widening.map_or(w.dtype(), |_| DType::F32)
    }
}
