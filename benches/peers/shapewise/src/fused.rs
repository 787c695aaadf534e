//! Fused loops: `gelu_chain`, `layer_norm`, `cross_entropy` and `nearest_centroid`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
