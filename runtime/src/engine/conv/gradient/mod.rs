//! The gradients of a convolution: `input` runs the forward kernels, and `weights` has its own.

mod input;
pub(super) mod weights;

pub(super) use input::Phases;
pub use input::conv2d_input_gradient;
pub use weights::conv2d_weight_gradient;
