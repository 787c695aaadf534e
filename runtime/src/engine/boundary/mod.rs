//! Where Rust values enter and leave a graph function.
//!
//! Tensors cross through [`Input`] and [`tensor`]. Anything larger is a [`Tree`], which crosses as
//! its leaves in order: an array for each tensor or scalar, and a [`List`] for each `Vec`, array or
//! `Option`.
//!
//! | File | What it does |
//! |---|---|
//! | `input`, `input_mut`, `arguments` | The Rust types that can be passed for a tensor, and the checks of their sizes |
//! | `generic` | What a function needs to be called for any element type, and for any rank |
//! | `results` | Turns arrays into the tensors that a function returns |
//! | `tree` | The trait `Tree`, and the visitors that traverse one |
//! | `containers`, `field`, `hidden` | `Tree` for Rust's own types, and for a `graph!` struct |
//! | `items`, `queue` | Flattens a value into its leaves, and builds one from them |
//! | `loan` | Lets kernels update a `&mut` argument in place |
//! | `list`, `leaves` | Lists of run-time length, and operations on all arrays in one |
//! | `small_list` | A list of small tensors that stays inside a function |
//! | `sparse` | The gradient of a list |

mod arguments;
mod containers;
mod field;
mod generic;
mod hidden;
mod input;
mod input_mut;
mod items;
mod leaves;
mod list;
mod loan;
mod queue;
mod results;
mod small_list;
mod sparse;
mod tree;

pub use crate::{Dim, Dyn, Element, Shape, Tensor, dims, dims::Static};
pub use arguments::{
    AnyRank, Argument, GraphFunction, fixed_input, fixed_input_mut, require_sizes, size_input,
    static_input, static_input_mut, store_fixed,
};
pub use field::Field;
pub use generic::{BatchAxes, bounds, is_element, same_element, same_elements, wrong_rank};
pub use hidden::{HiddenField, HiddenSizes};
#[cfg(any(feature = "arrow", feature = "image", feature = "nalgebra"))]
pub(crate) use input::borrowed;
pub use input::{Borrowed, Input};
pub(crate) use input_mut::copy_to_view;
#[cfg(any(feature = "image", feature = "nalgebra"))]
pub(crate) use input_mut::viewed;
pub use input_mut::{BorrowedMut, InputMut};
pub use items::{Items, build, flatten};
pub use list::{FieldRole, Item, List};
pub use loan::{FinalLeaves, InputLoan, Loan, lend, store, store_input};
pub use results::{fixed_tensor, result, size_result, tensor};
pub use small_list::SmallList;
pub use tree::{Rows, Step, Supplier, Surveyor, Tree, Visitor, Walk};

#[doc(inline)]
pub use crate::__tree as tree;
