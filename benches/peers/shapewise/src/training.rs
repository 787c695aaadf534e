//! Adam steps: `train_step`, `conv_train_step` and `transformer_train_step`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
