//! Matrix products: `mlp`, `matmul` and `attention`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
