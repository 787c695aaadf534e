//! The types that a tensor can hold.

#[cfg(feature = "half")]
use half::{bf16, f16};
use ndarray::{ArrayView, Dimension};
use std::fmt::{self, Debug, Display, Formatter};
use std::hash::Hash;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A type that a tensor can be stored in: an [`Element`], or one of the quantised types.
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "the element types are f32, f64, f16, bf16, i8 to i64, u8 to u64 and bool"
)]
pub trait Storage:
    sealed::Sealed + Copy + Default + PartialEq + Debug + Send + Sync + 'static
{
    #[doc(hidden)]
    const DTYPE: DType;
}

/// A type that a tensor can hold: a float, an integer of up to 64 bits, or `bool`.
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "the element types are f32, f64, f16, bf16, i8 to i64, u8 to u64 and bool"
)]
pub trait Element: Storage + PartialOrd + Display {}

/// The element types that arithmetic works on: a [`Float`] or an [`Integer`].
///
/// A graph function or struct that is declared with `T: Number` has this bound in Rust.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Number`",
    note = "the `Number` types are f32, f64, i8 to i64 and u8 to u64"
)]
pub trait Number:
    Element + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    #[doc(hidden)]
    const __ONE: Self;
}

/// `f32` or `f64`. Generic Rust code writes a constant as `T::from(0.5)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Float`",
    note = "the `Float` types are f32 and f64; `AnyFloat` has f16 and bf16 too"
)]
pub trait Float: Number + AnyFloat + Neg<Output = Self> + From<f32> + Into<f64> {}

/// `i8` to `i64`, or `u8` to `u64`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Integer`",
    note = "the `Integer` types are i8 to i64 and u8 to u64"
)]
pub trait Integer: Number + Ord + Hash + Into<i128> {}

/// A [`Float`], or `f16` or `bf16`, which are for storage and casts only.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `AnyFloat`",
    note = "the `AnyFloat` types are f32, f64, f16 and bf16"
)]
pub trait AnyFloat: Element {}

/// The types in which a layer that computes in `f32` can store its weights.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Weight`",
    note = "the `Weight` types are f32, f16, bf16, q8 and q4"
)]
pub trait Weight: Storage {}

macro_rules! bounds {
    ($($bound:ident: $($ty:ty)*;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl $bound for $ty {}
    )*)*};
}

macro_rules! numbers {
    ($($ty:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Number for $ty {
            const __ONE: Self = 1 as $ty;
        }
    )*};
}

numbers!(f32 f64 i8 i16 i32 i64 u8 u16 u32 u64);

bounds! {
    Float: f32 f64;
    Integer: i8 i16 i32 i64 u8 u16 u32 u64;
    AnyFloat: f32 f64;
    Weight: f32;
}

#[cfg(feature = "half")]
bounds! {
    AnyFloat: f16 bf16;
    Weight: f16 bf16 q8 q4;
}

/// The elements of a quantised tensor's last axis that share one scale.
pub(crate) const BLOCK: usize = 32;

macro_rules! quantised {
    ($($(#[$doc:meta])* $name:ident $variant:ident)*) => {$(
        $(#[$doc])*
        ///
        /// It is only the name of a storage type, as in `Tensor<q8, shape![4, 64]>`. No single
        /// element has it, so such a tensor has a shape, but cannot be indexed from Rust.
        #[cfg(feature = "half")]
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name {
            /// Two bytes of a block.
            word: u16,
        }

        #[cfg(feature = "half")]
        impl sealed::Sealed for $name {
            type Word = u16;

            fn show<D: Dimension>(_: ArrayView<'_, Self, D>, f: &mut Formatter<'_>) -> fmt::Result {
                f.write_str("..")
            }
        }

        #[cfg(feature = "half")]
        impl Storage for $name {
            const DTYPE: DType = DType::$variant;
        }
    )*};
}

quantised! {
    /// Weights of 8 bits, in blocks of 32 with one `f16` scale. This is GGUF's Q8_0.
    q8 Q8
    /// Weights of 4 bits, in blocks of 32 with one `f16` scale. This is GGUF's Q4_0.
    q4 Q4
}

// An array of a quantised type holds its blocks as 16-bit words, so that every kernel which only
// moves whole rows works on it. Its last axis counts those words, and is its *stored* size.
impl DType {
    /// Whether it is `q8` or `q4`.
    #[inline]
    pub(crate) const fn is_quantised(self) -> bool {
        matches!(self, Self::Q8 | Self::Q4)
    }

    /// The bytes that [`BLOCK`] elements take.
    #[inline]
    pub(crate) const fn block_bytes(self) -> usize {
        match self {
            Self::Q8 => 2 + BLOCK,
            Self::Q4 => 2 + BLOCK / 2,
            _ => self.width() * BLOCK,
        }
    }

    /// The stored size of a last axis of so many elements, which must be whole blocks.
    #[inline]
    pub(crate) const fn stored_size(self, size: usize) -> usize {
        if self.is_quantised() { size / BLOCK * (self.block_bytes() / 2) } else { size }
    }

    /// The inverse of [`stored_size`](Self::stored_size).
    #[inline]
    pub(crate) const fn logical_size(self, stored: usize) -> usize {
        if self.is_quantised() { stored / (self.block_bytes() / 2) * BLOCK } else { stored }
    }
}

mod sealed {
    use super::{ArrayView, Dimension, Formatter, fmt};

    pub trait Sealed: Sized {
        /// The unsigned integer that is as wide.
        type Word: crate::engine::Word;

        /// Prints the rows of a tensor.
        fn show<D: Dimension>(rows: ArrayView<'_, Self, D>, f: &mut Formatter<'_>) -> fmt::Result;
    }
}

macro_rules! elements {
    ($($(#[$gate:meta])? $variant:ident $ty:ident $word:ident),*) => {
        /// An element type as a value, so that kernels need not be generic.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum DType {
            $($variant,)*
            Q8,
            Q4,
        }

        impl DType {
            /// The bytes in one element, or in one word of a block. It is also the alignment.
            #[inline]
            pub const fn width(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$word>(),)*
                    Self::Q8 | Self::Q4 => size_of::<u16>(),
                }
            }

            /// The name of the Rust type.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($ty),)*
                    Self::Q8 => "q8",
                    Self::Q4 => "q4",
                }
            }
        }

        $(
            $(#[$gate])?
            impl sealed::Sealed for $ty {
                type Word = $word;

                fn show<D: Dimension>(rows: ArrayView<'_, Self, D>, f: &mut Formatter<'_>) -> fmt::Result {
                    crate::tensor::display_elements(rows, f)
                }
            }
            $(#[$gate])?
            impl Storage for $ty {
                const DTYPE: DType = DType::$variant;
            }
            $(#[$gate])?
            impl Element for $ty {}
        )*
    };
}

elements!(
    F32 f32 u32, F64 f64 u64,
    #[cfg(feature = "half")] F16 f16 u16,
    #[cfg(feature = "half")] BF16 bf16 u16,
    I8 i8 u8, I16 i16 u16, I32 i32 u32, I64 i64 u64,
    U8 u8 u8, U16 u16 u16, U32 u32 u32, U64 u64 u64, Bool bool u8
);

/// Whether the type `$T` is of a [`DType`]. The branch that this rules out is never compiled.
macro_rules! is_type {
    ($T:ty, $variant:ident) => {
        const { matches!(<$T as $crate::Storage>::DTYPE, $crate::element::DType::$variant) }
    };
}
pub(crate) use is_type;

/// Evaluates `$body` with `$T` naming the Rust type of `$dtype`, which must be in the given class:
/// `float`, `integer`, `number` (those two), or a list like `[F32 f32, Bool bool]`.
macro_rules! with_type {
    ($dtype:expr, float $T:ident => $body:expr) => {
        $crate::element::with_type!($dtype, [F32 f32, F64 f64] $T => $body)
    };
    ($dtype:expr, integer $T:ident => $body:expr) => {
        $crate::element::with_type!($dtype,
            [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64] $T => $body)
    };
    ($dtype:expr, number $T:ident => $body:expr) => {
        $crate::element::with_type!($dtype, [F32 f32, F64 f64,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64] $T => $body)
    };
    ($dtype:expr, [$($variant:ident $ty:ty),*] $T:ident => $body:expr) => {
        match $dtype {
            $($crate::element::DType::$variant => {
                type $T = $ty;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("the compiler admits no {} here", other.name()),
        }
    };
}
pub(crate) use with_type;
