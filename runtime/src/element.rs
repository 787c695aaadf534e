//! The types that a tensor can hold.

#[cfg(feature = "half")]
use half::{bf16, f16};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A type that a tensor can hold: a float, an integer of up to 64 bits, or `bool`.
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "the element types are f32, f64, f16, bf16, i8 to i64, u8 to u64 and bool"
)]
pub trait Element:
    sealed::Sealed + Copy + Default + PartialOrd + Debug + Display + Send + Sync + 'static
{
    #[doc(hidden)]
    const DTYPE: DType;
}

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

macro_rules! bounds {
    ($($bound:ident: $($ty:ty)*;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl $bound for $ty {}
    )*)*};
}

bounds! {
    Number: f32 f64 i8 i16 i32 i64 u8 u16 u32 u64;
    Float: f32 f64;
    Integer: i8 i16 i32 i64 u8 u16 u32 u64;
    AnyFloat: f32 f64;
}

#[cfg(feature = "half")]
bounds! {
    AnyFloat: f16 bf16;
}

mod sealed {
    pub trait Sealed {
        /// The unsigned integer that is as wide.
        type Word: crate::engine::Word;
    }
}

macro_rules! elements {
    ($($(#[$gate:meta])? $variant:ident $ty:ident $word:ident),*) => {
        /// An element type as a value, so that kernels need not be generic.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum DType {
            $($variant),*
        }

        impl DType {
            /// The bytes in one element, which is also its alignment.
            #[inline]
            pub const fn width(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$word>()),*
                }
            }

            /// The name of the Rust type.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($ty)),*
                }
            }
        }

        $(
            $(#[$gate])?
            impl sealed::Sealed for $ty {
                type Word = $word;
            }
            $(#[$gate])?
            impl Element for $ty {
                const DTYPE: DType = DType::$variant;
            }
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
        const { matches!(<$T as $crate::Element>::DTYPE, $crate::element::DType::$variant) }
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
