//! Where generated code keeps a value of each type.

use super::{Type, static_len};
use crate::size::Size;

/// A tensor of static shape with at most this many elements is kept on the stack.
const MAX_SMALL_LEN: i64 = 256;

/// The number of elements, if a tensor of this shape is kept on the stack.
pub(crate) fn small_len(shape: &[Size]) -> Option<i64> {
    static_len(shape, MAX_SMALL_LEN).filter(|&len| len > 0)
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
