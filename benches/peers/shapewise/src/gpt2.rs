//! The language model: `gpt2_decode`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
