//! Static sizes: `tiny_mlp` and `covariance_step`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
