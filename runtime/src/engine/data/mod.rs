//! Kernels that index by data, or whose sizes depend on it.
