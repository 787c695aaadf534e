//! The image classifier: `resnet18`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
