//! Each kernel against a plain loop, on seeded shapes and strides.

mod searching;
mod selecting;
mod sorting;

use crate::Element;
use crate::engine::Array;
use crate::engine::array::tests::*;
use rand::{RngExt, SeedableRng};
