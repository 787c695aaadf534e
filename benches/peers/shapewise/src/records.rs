//! Reading a dataset: `tfrecord`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
