//! Reading a dataset: `tfrecord`.

use shapewise::prelude::*;
use worker::{Array, Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![tfrecord];

#[derive(Example)]
struct Sample {
    image: Bytes,
    label: i64,
}

graph! {
    fn decode<B, N>(images: u8[B, N]) -> f32[B, N] {
        images as f32 / 255.0
    }
}

fn tfrecord(job: &Job) -> Result<()> {
    let (path, size) = (job.file("data.tfrecord"), job.size("batch")?);
    for (variant, ahead) in [("sequential", 0), ("prefetch", 4)] {
        let batches = || -> Result<_> {
            Ok(Dataset::tfrecord(&path)?
                .parse::<Sample>()
                .map(|sample| (sample.image, sample.label))
                .batch(size)
                .prefetch(ahead)
                .map(|(images, labels)| Ok((decode(&images)?, labels))))
        };
        let (mut pixels, mut labels) = (Vec::new(), Vec::new());
        for batch in batches()? {
            let batch = batch?;
            pixels.extend(batch.0.into_vec());
            labels.extend(batch.1.into_vec());
        }
        let images = Array { shape: vec![labels.len(), job.size("bytes")?], data: pixels };
        let labels = Array { shape: vec![labels.len()], data: labels };
        job.time_checking(variant, (images, labels), || -> Result<()> {
            Ok(batches()?
                .try_for_each(|batch| batch.map(|batch| drop(std::hint::black_box(batch))))?)
        })?;
    }
    Ok(())
}
