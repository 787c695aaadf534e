//! Pooling. The pools themselves compile to fused loops over a view of the windows, so only the
//! gradient of a max pool, in `max_gradient`, needs a kernel.

mod max_gradient;

pub use max_gradient::max_pool_gradient;
