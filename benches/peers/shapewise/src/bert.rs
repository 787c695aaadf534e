//! The sentence encoder: `minilm`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
