//! The functions of single elements that a map can apply.

use super::DType;

/// None of them fails: checks on divisors and exponents are instructions of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Cast(DType),
    /// The identity, through which no gradient passes.
    Detach,
    /// The second operand, whose gradient goes to the first. Planning keeps only the second.
    StraightThrough,
    /// `Mul`, but where the cotangent is 0, a NaN or infinity in the first operand does not reach
    /// the gradient of the second. Planning makes it `Mul`.
    Scale,
    Neg,
    Not,
    Abs,
    Sign,
    Sqrt,
    Rsqrt,
    Exp,
    /// `Exp` where the argument is known not to be positive, which is quicker.
    ExpNonpositive,
    Expm1,
    Log,
    Log1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Tanh,
    /// Quicker than `Tanh` alone. Only kernels have it.
    OnePlusTanh,
    Erf,
    Erfc,
    /// The standard normal distribution function. Only `gelu` has it.
    NormalCdf,
    Lgamma,
    Digamma,
    /// `(x, order)`: Hurwitz's zeta function of an `x` that is not negative, for a whole constant
    /// `order` from 2 on. Only gradients have it.
    Zeta,
    Sigmoid,
    /// `Sigmoid`, with a gradient that is found from the result. That is quicker, but rounds to 0
    /// where the result rounds to 1. Planning makes it `Sigmoid`.
    Gate,
    Floor,
    Ceil,
    Round,
    IsNan,
    IsFinite,
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    FloorDiv,
    FloorMod,
    Pow,
    Minimum,
    Maximum,
    Atan2,
    Hypot,
    And,
    Or,
    Xor,
    /// Shifts by an amount that has been checked. `Shr` keeps the sign.
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Select,
}

use Function::*;

impl Function {
    /// The result's type, given that of the last operand.
    pub fn result_type(self, operand: DType) -> DType {
        match self {
            Cast(dtype) => dtype,
            IsNan | IsFinite | Eq | Ne | Lt | Le | Gt | Ge => DType::Bool,
            _ => operand,
        }
    }

    /// Roughly how many vector instructions it takes.
    pub fn cost(self) -> u32 {
        match self {
            Detach => 0,
            Div | Sqrt | Rsqrt | FloorDiv => 8,
            Exp | ExpNonpositive | Expm1 | Log | Log1p | Erf | Erfc => 20,
            Tanh | OnePlusTanh | Sigmoid | NormalCdf => 20,
            Log2 | Log10 | Asin | Acos | Sinh | Cosh | Hypot => 25,
            Sin | Cos | Tan | Pow | Atan2 | Rem | FloorMod => 40,
            Atan | Asinh | Acosh | Atanh => 40,
            Lgamma | Digamma | Zeta => 200,
            _ => 1,
        }
    }
}
