//! Each kernel against a plain loop, on seeded shapes and strides.

mod gather_scatter;
mod positions;

use crate::Element;
use crate::engine::array::tests::*;
use crate::engine::{Array, Destination, Out};
use ndarray::{ArrayD, Axis, IxDyn};
use rand::{RngExt, SeedableRng};
