use shapewise::prelude::*;

#[derive(Example)]
struct Sample {
    label: i64,
}

struct Plain;

fn records() -> Dataset<Bytes> {
    Dataset::tfrecord("train").unwrap()
}

fn main() {
    let _ = records().parse::<Plain>();
    let _ = records().parse::<Sample>().batch(32);
    let _ = records().batch_exact::<Dyn>();
    let _ = records().map(|record| String::from_utf8(record.into_vec()));
    let _ = Dataset::from_slices(Tensor::scalar(1.0f32));
    let _ = records().parse::<Sample>().batch_exact::<U32>();
}
