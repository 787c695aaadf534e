//! Type-level numbers in decimal, which is how rustc can be made to print them.

use crate::dims::nat::Bit;
use std::marker::PhantomData;
use typenum::{B0, B1};

/// One digit, or in a paired number its leading one or two.
pub struct Digit<const D: u8>;

/// `100 * High + 10 * TENS + ONES`.
pub struct Pair<High, const TENS: u8, const ONES: u8>(PhantomData<High>);

/// A decimal number: 783 is `((Digit<7>, Digit<8>), Digit<3>)`.
pub trait Digits {
    /// `2 * Self + C`. Feeding it a binary number's bits converts that number.
    type Twice<C: Bit>: Digits;
    /// The digits in pairs, as in `Pair<Digit<7>, 8, 3>`. Half as many lengths need a message.
    type Paired;
    /// `10 * Self + D`, in pairs.
    type PairedWith<D: Last>;
}

/// A digit, as the last of a number.
pub trait Last {
    /// `10 * First + Self`, looked up in the table below, where `Before3` is `10 * Self + 3`.
    type After<First: Last>;
    type Before0;
    type Before1;
    type Before2;
    type Before3;
    type Before4;
    type Before5;
    type Before6;
    type Before7;
    type Before8;
    type Before9;
    /// `100 * High + 10 * TENS + Self`.
    type Pair<High, const TENS: u8>;
}

macro_rules! digits {
    ($($d:literal $carry:ident $before:ident,)*) => {$(
        impl Digits for Digit<$d> {
            type Twice<C: Bit> = <$carry as Bit>::IfDigits<
                digits!(@twice $d, C, Digit<1>),
                C::IfDigits<Digit<{ 2 * $d % 10 + 1 }>, Digit<{ 2 * $d % 10 }>>,
            >;
            type Paired = Self;
            type PairedWith<D: Last> = D::After<Self>;
        }

        impl<High: Digits> Digits for (High, Digit<$d>) {
            type Twice<C: Bit> = digits!(@twice $d, C, High::Twice<$carry>);
            type Paired = High::PairedWith<Digit<$d>>;
            type PairedWith<D: Last> = D::Pair<High::Paired, $d>;
        }

        impl Last for Digit<$d> {
            type After<First: Last> = First::$before;
            digits!(@before $d: 0 Before0 1 Before1 2 Before2 3 Before3 4 Before4
                5 Before5 6 Before6 7 Before7 8 Before8 9 Before9);
            type Pair<High, const TENS: u8> = Pair<High, TENS, $d>;
        }
    )*};
    (@twice $d:literal, $c:ident, $high:ty) => {
        $c::IfDigits<($high, Digit<{ 2 * $d % 10 + 1 }>), ($high, Digit<{ 2 * $d % 10 }>)>
    };
    (@before $tens:literal: $($ones:literal $name:ident)*) => {
        $(type $name = Digit<{ 10 * $tens + $ones }>;)*
    };
}

digits! {
    0 B0 Before0, 1 B0 Before1, 2 B0 Before2, 3 B0 Before3, 4 B0 Before4,
    5 B1 Before5, 6 B1 Before6, 7 B1 Before7, 8 B1 Before8, 9 B1 Before9,
}
