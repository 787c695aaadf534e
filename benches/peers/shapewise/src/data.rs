//! Indexing and data-dependent sizes: `embedding_bag`, `unique` and `partition`.

use crate::tensors::input;
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![embedding_bag, unique, partition];

graph! {
    fn bag_means<B, D>(table: f32[?, D], ids: i64[B, ?]) -> f32[B, D] {
        mean(embedding_lookup(table, ids), axis = 1)
    }

    fn distinct<N>(x: i64[N]) -> (i64[?], i64[N]) {
        unique(x)
    }

    fn two_parts<N>(x: f32[N, ?], ids: i32[N]) -> _ {
        dynamic_partition(x, ids, 2)
    }

    fn three_parts<N>(x: f32[N, ?], ids: i32[N]) -> _ {
        dynamic_partition(x, ids, 3)
    }

    fn four_parts<N>(x: f32[N, ?], ids: i32[N]) -> _ {
        dynamic_partition(x, ids, 4)
    }

    fn eight_parts<N>(x: f32[N, ?], ids: i32[N]) -> _ {
        dynamic_partition(x, ids, 8)
    }

    fn one_part<N, D>(x: f32[N, D], ids: i32[N], part: i32) -> f32[?, D] {
        boolean_mask(x, ids == part)
    }

    fn any_parts<N, D>(x: f32[N, D], ids: i32[N], parts: usize) -> Vec<f32[?, D]> {
        let order = argsort(ids);
        let counts = unsorted_segment_sum(ones_like(order), ids, parts);
        let (ends, mut all) = (cumsum(counts, 0), Vec::new());
        for part in 0..parts {
            all.push(gather(x, order[ends[part] - counts[part]..ends[part]]));
        }
        all
    }
}

fn embedding_bag(job: &Job) -> Result<()> {
    let table: Tensor<f32, shape![?, ?]> = input(job, "table")?;
    let ids: Tensor<i64, shape![?, ?]> = input(job, "ids")?;
    job.time("default", || bag_means(&table, &ids))
}

fn unique(job: &Job) -> Result<()> {
    let x: Tensor<i64, shape![?]> = input(job, "x")?;
    job.time("default", || distinct(&x))
}

/// The number of parts is the length of a tuple, so each number has a function of its own. A sort,
/// or masks, serve for a number that is known only at run time.
fn partition(job: &Job) -> Result<()> {
    let x: Tensor<f32, shape![?, ?]> = input(job, "x")?;
    let ids: Tensor<i32, shape![?]> = input(job, "ids")?;
    match job.size("parts")? {
        2 => job.time("default", || two_parts(&x, &ids)),
        3 => job.time("default", || three_parts(&x, &ids)),
        4 => job.time("default", || four_parts(&x, &ids)),
        8 => job.time("default", || eight_parts(&x, &ids).map(<[_; 8]>::from)),
        parts => {
            job.time("sort", || any_parts(&x, &ids, parts))?;
            job.time("masks", || {
                (0..parts as i32)
                    .map(|part| one_part(&x, &ids, part))
                    .collect::<Result<Vec<_>, _>>()
            })
        }
    }
}
