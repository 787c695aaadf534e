//! Indexing and data-dependent sizes: `embedding_bag`, `unique` and `partition`.

use worker::{Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![];
