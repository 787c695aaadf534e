//! Element types and single numbers.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DType {
    F32,
    F64,
    F16,
    BF16,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
    Q8,
    Q4,
}

use DType::*;

/// The elements of a quantised tensor's last axis that share one scale.
pub(crate) const BLOCK: i64 = 32;

impl DType {
    pub const ALL: [Self; 15] =
        [F32, F64, F16, BF16, I8, I16, I32, I64, U8, U16, U32, U64, Bool, Q8, Q4];

    pub fn name(self) -> &'static str {
        [
            "f32", "f64", "f16", "bf16", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64",
            "bool", "q8", "q4",
        ][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    /// The bytes in an element, or in a word of a quantised block.
    pub fn width(self) -> i64 {
        match self {
            I8 | U8 | Bool => 1,
            F16 | BF16 | I16 | U16 | Q8 | Q4 => 2,
            F32 | I32 | U32 => 4,
            F64 | I64 | U64 => 8,
        }
    }

    /// A float that arithmetic works on.
    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    /// A float for storage and casts only.
    pub fn is_half(self) -> bool {
        matches!(self, F16 | BF16)
    }

    /// Stored in blocks along the last axis. No single element has such a type.
    pub fn is_quantised(self) -> bool {
        self.block_words().is_some()
    }

    /// The 16-bit words in a block. The last axis of the runtime's array counts those.
    pub fn block_words(self) -> Option<i64> {
        match self {
            Q8 => Some(1 + BLOCK / 2),
            Q4 => Some(1 + BLOCK / 4),
            _ => None,
        }
    }

    /// Whether a kernel can read it as `f32` without a copy.
    pub fn is_narrow(self) -> bool {
        matches!(self, F16 | BF16 | I8)
    }

    pub fn is_integer(self) -> bool {
        self.range().is_some()
    }

    /// One of Rust's constants for this type, such as `f32::INFINITY`.
    pub fn constant(self, name: &str) -> Option<Number> {
        use std::f64::consts;
        let by_width = |narrow: f32, wide: f64| if self == F32 { narrow.into() } else { wide };
        Some(Number::float(match (name, self.range()) {
            ("MIN", Some((low, _))) => return Some(Number::Integer(low)),
            ("MAX", Some((_, high))) => return Some(Number::Integer(high)),
            _ if !self.is_float() => return None,
            ("MIN", _) => by_width(f32::MIN, f64::MIN),
            ("MAX", _) => by_width(f32::MAX, f64::MAX),
            ("MIN_POSITIVE", _) => by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE),
            ("EPSILON", _) => by_width(f32::EPSILON, f64::EPSILON),
            ("INFINITY", _) => f64::INFINITY,
            ("NEG_INFINITY", _) => f64::NEG_INFINITY,
            ("NAN", _) => f64::NAN,
            ("PI", _) => consts::PI,
            ("TAU", _) => consts::TAU,
            ("E", _) => consts::E,
            ("SQRT_2", _) => consts::SQRT_2,
            ("LN_2", _) => consts::LN_2,
            ("LN_10", _) => consts::LN_10,
            ("LOG2_E", _) => consts::LOG2_E,
            ("LOG10_E", _) => consts::LOG10_E,
            ("LOG2_10", _) => consts::LOG2_10,
            ("LOG10_2", _) => consts::LOG10_2,
            ("FRAC_1_PI", _) => consts::FRAC_1_PI,
            ("FRAC_2_PI", _) => consts::FRAC_2_PI,
            ("FRAC_1_SQRT_2", _) => consts::FRAC_1_SQRT_2,
            ("FRAC_2_SQRT_PI", _) => consts::FRAC_2_SQRT_PI,
            ("FRAC_PI_2", _) => consts::FRAC_PI_2,
            ("FRAC_PI_3", _) => consts::FRAC_PI_3,
            ("FRAC_PI_4", _) => consts::FRAC_PI_4,
            ("FRAC_PI_6", _) => consts::FRAC_PI_6,
            ("FRAC_PI_8", _) => consts::FRAC_PI_8,
            _ => return None,
        }))
    }

    /// The least and greatest value of an integer type.
    pub fn range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.width();
        match self {
            I8 | I16 | I32 | I64 => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            U8 | U16 | U32 | U64 => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One element. Floats are held as the bits of an `f64`, so that equal constants can be merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Number {
    Integer(i128),
    Float(u64),
    Bool(bool),
}

impl Number {
    pub fn float(value: f64) -> Self {
        Self::Float(value.to_bits())
    }

    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(bits) => f64::from_bits(bits),
            Self::Bool(value) => u8::from(value).into(),
        }
    }

    /// The type of a bare literal that nothing else gives one.
    pub fn default_type(self) -> DType {
        match self {
            Self::Integer(_) => I64,
            Self::Float(_) => F32,
            Self::Bool(_) => Bool,
        }
    }

    /// Rust's `as`. A half-precision float is left unrounded, for the runtime to round.
    pub fn cast(self, dtype: DType) -> Self {
        match (self, dtype.range()) {
            (Self::Integer(value), Some((low, high))) => {
                Self::Integer(value.wrapping_sub(low).rem_euclid(high - low + 1) + low)
            }
            (_, Some((low, high))) => Self::Integer((self.as_f64() as i128).clamp(low, high)),
            _ if dtype == Bool => Self::Bool(self.as_f64() != 0.0),
            (Self::Integer(value), _) if dtype == F32 => Self::float((value as f32).into()),
            _ if dtype == F32 => Self::float((self.as_f64() as f32).into()),
            _ => Self::float(self.as_f64()),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(_) => write!(f, "{:?}", self.as_f64()),
            Self::Bool(value) => write!(f, "{value}"),
        }
    }
}
