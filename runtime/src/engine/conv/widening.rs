//! Filters that are stored narrow.
//!
//! The kernels are those of `f32`, so the result has the same bits. Each widens a few filters just
//! before it uses them. No packed copy is kept, since it would be larger than the weights, except of
//! the few filters of a depthwise convolution.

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

/// A convolution's filters, as they are stored.
#[derive(Clone, Copy)]
pub struct Filters<'a> {
    pub(super) array: &'a Array<'a>,
    pub(super) widening: Option<Widening>,
}

impl<'a> Filters<'a> {
    /// Those that have the type of the input.
    pub fn plain(array: &'a Array<'a>) -> Self {
        Self { array, widening: None }
    }

    /// Those that hold `W`s, for an input of `f32`s.
    pub fn narrow<W: Narrow>(array: &'a Array<'a>) -> Self {
        assert!(!W::DTYPE.is_quantised());
        let widening = Widening {
            copy: widened::<W>,
            pack_transposed: pack_transposed::<W>,
            matmul: matmul_widening::<W, true>,
            dtype: W::DTYPE,
        };
        Self { array, widening: Some(widening) }
    }

    /// The type that kernels read.
    pub(super) fn dtype(self) -> DType {
        Widening::dtype_read(self.widening, self.array)
    }
}

impl Widening {
    /// The type that kernels read from `w`. Panics if `widening` is for another type than its own.
    pub fn dtype_read(widening: Option<Self>, w: &Array<'_>) -> DType {
        assert!(widening.is_none_or(|widening| widening.dtype == w.dtype()));
        widening.map_or(w.dtype(), |_| DType::F32)
    }
}
