//! Conversions between element types.

use super::float::select;
use super::{Float, Math};
use crate::Element;

/// A value of any element type, held exactly. Its variant is a constant once a cast is inlined.
#[derive(Clone, Copy)]
pub enum CastValue {
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
}

/// An element type, as either end of a cast.
pub trait Cast: Element {
    fn widen(self) -> CastValue;
    fn narrow(value: CastValue) -> Self;
}

impl Math<'_> {
    /// Rust's `as`, extended to `bool` (`!= 0`) and the 16-bit floats (to nearest, ties to even).
    #[inline(always)]
    pub fn cast<From: Cast, To: Cast>(self, x: From) -> To {
        To::narrow(x.widen())
    }
}

/// `$x as $to`, which LLVM does not vectorise on x86 because it saturates.
macro_rules! saturate {
    ($x:ident: $from:ident => $to:ident) => {{
        // The limit itself may round up, to a float that the integer cannot hold.
        const EXACT: bool = $to::MAX as $from as u128 == $to::MAX as u128;
        const MOST: $from = if EXACT { $to::MAX as $from } else { ($to::MAX as $from).next_down() };
        let number = select($x.is_nan(), 0.0, $x);
        let inside = number.at_least($to::MIN as f64).at_most(MOST as f64);
        // SAFETY: `inside` is not NaN, and lies between two floats that the integer can hold.
        let whole = unsafe { inside.to_int_unchecked::<$to>() };
        select(!EXACT & ($x > MOST), $to::MAX, whole)
    }};
}

macro_rules! plain_as {
    ($x:ident: $from:ident => $to:ident) => {
        $x as $to
    };
}

macro_rules! primitives {
    ($from_float:ident: $($ty:ident $variant:ident),*) => {$(
        impl Cast for $ty {
            inlined! {
                fn widen(self) -> CastValue { CastValue::$variant(self.into()) }
                fn narrow(value: CastValue) -> Self {
                    match value {
                        CastValue::I32(x) => x as $ty,
                        CastValue::U32(x) => x as $ty,
                        CastValue::I64(x) => x as $ty,
                        CastValue::U64(x) => x as $ty,
                        CastValue::F32(x) => $from_float!(x: f32 => $ty),
                        CastValue::F64(x) => $from_float!(x: f64 => $ty),
                    }
                }
            }
        }
    )*};
}
primitives!(saturate: i8 I32, i16 I32, i32 I32, i64 I64, u8 I32, u16 I32, u32 U32, u64 U64);
primitives!(plain_as: f32 F32, f64 F64);

impl Cast for bool {
    #[inline(always)]
    fn widen(self) -> CastValue {
        CastValue::I32(self.into())
    }

    #[inline(always)]
    fn narrow(value: CastValue) -> Self {
        match value {
            CastValue::F32(x) => x != 0.0,
            CastValue::F64(x) => x != 0.0,
            integer => i64::narrow(integer) != 0,
        }
    }
}
