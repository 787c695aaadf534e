use shapewise::prelude::*;

graph! {
    fn total(batch: i64[64]) -> i64 {
        sum(batch)
    }
}

fn main() {
    let _ = Dataset::from_iter(0..100i64).batch_exact::<U32>().map(|batch| total(&batch));
}
