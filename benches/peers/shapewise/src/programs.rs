//! The ten everyday programs.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
