//! Where generated code keeps a value of each type.

use super::{BLOCK, Type, static_len};
use crate::size::Size;

/// A tensor of static shape with at most this many elements is kept on the stack.
const MAX_SMALL_LEN: i64 = 256;

/// The largest operand of plain code on the stack. Past it the unrolled code is slow to compile,
/// and a call into the engine is cheap beside the work.
pub(crate) const MAX_SMALL_OPERAND: i64 = 4096;

/// The number of elements, if a tensor of this shape is kept on the stack.
pub(crate) fn small_len(shape: &[Size]) -> Option<i64> {
    static_len(shape, MAX_SMALL_LEN).filter(|&len| len > 0)
}

impl Type {
    /// The shape of the runtime's array.
    pub fn stored_shape(&self) -> Vec<Size> {
        let mut shape = self.shape().to_vec();
        if let (Some(words), Some(last)) =
            (self.dtype().and_then(|dtype| dtype.block_words()), shape.last_mut())
        {
            *last = last.floor_div(&BLOCK.into()) * words;
        }
        shape
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    /// `T`
    Scalar,
    /// `[T; N]`, in row-major order.
    Small(i64),
    /// The runtime's `Array`, which counts the references to its buffer.
    Array,
    List,
    Generator,
}

impl Storage {
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Tensor(dtype, _) if dtype.is_quantised() => Self::Array,
            Type::Tensor(_, shape) if shape.is_empty() => Self::Scalar,
            Type::Tensor(_, shape) => small_len(shape).map_or(Self::Array, Self::Small),
            Type::List => Self::List,
            Type::Generator => Self::Generator,
            Type::Function => unreachable!("specialising leaves no function as a value"),
        }
    }

    pub fn is_on_stack(self) -> bool {
        matches!(self, Self::Scalar | Self::Small(_))
    }
}
