//! The element types that ONNX and Shapewise share.

use crate::error::{Result, refusal};
use std::fmt;

/// The elements in a block of `q8` or `q4`.
pub const BLOCK: usize = 32;

macro_rules! dtypes {
    ($($Name:ident $code:literal $spelling:literal $Saved:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType { $($Name,)* }

        impl DType {
            pub fn from_onnx(code: i64) -> Result<Self> {
                match code {
                    $($code if code > 0 => Ok(Self::$Name),)*
                    8 => Err(refusal!("strings are not supported")),
                    _ => Err(refusal!("ONNX's element type {code} is not supported")),
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($spelling => Some(Self::$Name),)*
                    _ => None,
                }
            }

            pub fn saved(self) -> safetensors::Dtype {
                match self { $(Self::$Name => safetensors::Dtype::$Saved,)* }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$Name => $spelling,)* })
            }
        }
    };
}

dtypes! {
    F32 1 "f32" F32, U8 2 "u8" U8, I8 3 "i8" I8, U16 4 "u16" U16, I16 5 "i16" I16, I32 6 "i32" I32,
    I64 7 "i64" I64, Bool 9 "bool" BOOL, F16 10 "f16" F16, F64 11 "f64" F64, U32 12 "u32" U32,
    U64 13 "u64" U64, BF16 16 "bf16" BF16,
    // ONNX lacks these two, which only weights have.
    Q8 -8 "q8" U8, Q4 -4 "q4" U8,
}

impl DType {
    pub fn width(self) -> usize {
        self.saved().bitsize() / 8
    }

    pub fn is_quantised(self) -> bool {
        matches!(self, Self::Q8 | Self::Q4)
    }

    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    pub fn is_float(self) -> bool {
        self.is_half() || matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The type in which it is computed. Shapewise only stores 16-bit floats.
    pub fn computed(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }
}
