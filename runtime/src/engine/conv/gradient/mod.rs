//! The gradients of a convolution: `input` runs the forward kernels, and `weights` has its own.

mod input;
pub(super) mod weights;

pub use input::convolve_input_gradient;
pub use weights::convolve_weight_gradient;
