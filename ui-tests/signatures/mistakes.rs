//! Signatures as `graph!` writes them, called wrongly.
#![allow(non_camel_case_types, non_local_definitions, dead_code)]

use rt::dims::{At, CanDiv, CanSub, Holds, Is, IsField, Parameter, Same, SameField, Then};
use shapewise::engine as rt;
use shapewise::prelude::*;

macro_rules! names {
    ($function:ident: $($position:literal $name:ident),*) => {$(
        { pub enum $name {} impl Parameter<$position> for $function { type Name = $name; } }
        { enum $name {} }
    )*};
}

pub enum __dense {}
pub fn dense<B: Dim, I: Dim, I2: Dim, O: Dim, A: Dim>(
    _: impl rt::Input<f32, (B, I)>,
    _: impl rt::Input<f32, (I2, O)>,
    _: impl rt::Input<f32, (A,)>,
) -> Tensor<f32, (B, rt::dims::Sum<O, U1>)>
where
    Then<Same<I, I2, At<__dense, 0, 1, 1, 0>>, Is<A, U10, At<__dense, 2, 0, 0, 0>>>: Holds,
{
    names!(__dense: 0 x, 1 w, 2 b);
    unreachable!()
}

pub enum __f {}
pub fn f<Check: Holds>() {
    names!(__f: 0 layer, 1 x, 2 result);
}

fn init<N: rt::Static>() {}

fn any<S: shapewise::Shape>() -> Tensor<f32, S> {
    unreachable!()
}

fn main() {
    let (x, w, b) = (any::<shape![?, 784]>(), any::<shape![784, 9]>(), any::<shape![10]>());
    let _: Tensor<f32, shape![?, 10]> = dense(&x, &w, &b);
    dense(&any::<shape![2, 783]>(), &w, &[0.0; 9]);
    dense(&x, &w, &[0.0; 9]);
    dense(&x, &any::<shape![1 << 40, 1]>(), &b);
    dense(&x, &any::<shape![100_005, 1]>(), &b);
    dense(&b, &w, &b);
    dense(&x, &w, &tensor![0u8; 10]);
    dense(&x, &w, &[0.0; 1500]);
    dense(x, &w, &b);
    f::<SameField<U3, U40, At<__f, 0, 0, 1, 0>>>();
    f::<IsField<U0, U4, At<__f, 0, 0, 0, 0>>>();
    f::<CanSub<U2, U3, At<__f, 2, 1, 0, 0>>>();
    f::<CanDiv<U6, U0, At<__f, 2, 1, 0, 0>>>();
    init::<Dyn>();
}
