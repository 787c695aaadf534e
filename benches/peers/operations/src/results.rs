//! Results, cut down to what is checked.

use serde_json::{Value, json};
use shapewise::{Element, Shape, Tensor};
use std::fmt::Debug;

pub trait Results {
    /// Adds each tensor's shape, and at most `count` of its elements, evenly spread.
    fn sample(&self, count: usize, samples: &mut Vec<Value>);
}

impl<T: Element, S: Shape> Results for Tensor<T, S> {
    fn sample(&self, count: usize, samples: &mut Vec<Value>) {
        let elements = self.as_slice();
        samples.push(sample(self.shape().as_ref(), count, &|position| &elements[position]));
    }
}

/// Elements go as text, since JSON has neither NaN nor every integer.
fn sample<'a>(shape: &[usize], count: usize, element: &dyn Fn(usize) -> &'a dyn Debug) -> Value {
    let len: usize = shape.iter().product();
    let count = count.min(len);
    let positions = (0..count).map(|i| i * (len - 1) / (count - 1).max(1));
    let elements: Vec<_> = positions.map(|position| format!("{:?}", element(position))).collect();
    json!({ "shape": shape, "elements": elements })
}

macro_rules! tuples {
    ($(($($index:tt $part:ident),*))*) => {$(
        impl<$($part: Results),*> Results for ($($part,)*) {
            fn sample(&self, count: usize, samples: &mut Vec<Value>) {
                $(self.$index.sample(count, samples);)*
            }
        }
    )*};
}
tuples!((0 A, 1 B)(0 A, 1 B, 2 C));
