//! k-means on the handwritten digits: a loop that runs until the data says that it is done.

use shapewise::prelude::*;

graph! {
    fn assign<N, K, D>(x: f32[N, D], centres: f32[K, D]) -> i64[N] {
        argmin(sum(square(expand_dims(x, 1) - centres), -1), 1)
    }

    /// Starts from the first `K` rows. Gives the centres, each row's cluster, and the passes taken.
    fn kmeans<N, D, K>(x: f32[N, D], _k: dim<K>) -> (f32[K, D], i64[N], usize) {
        let mut centres = x[..K];
        let mut clusters = fill([N], -1);
        let mut passes = 0;
        loop {
            let nearest = assign(x, centres);
            if all(nearest == clusters) {
                return (centres, clusters, passes);
            }
            let counts = unsorted_segment_sum(ones([N, 1]), nearest, K);
            let means = unsorted_segment_sum(x, nearest, K) / counts;
            centres = select(counts > 0.0, means, centres);
            clusters = nearest;
            passes += 1;
        }
    }

    /// The size of each cluster, and the total squared distance to the centres.
    fn summary<N, K, D>(x: f32[N, D], centres: f32[K, D], clusters: i64[N]) -> (i64[?], f32) {
        (bincount(clusters), sum(square(x - gather(centres, clusters))))
    }

    fn flattened<N>(images: u8[N, 8, 8]) -> f32[N, 64] {
        reshape(images as f32, [N, 64])
    }
}

fn cluster_digits() -> Result<(usize, Vec<i64>, f32), shapewise::Error> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/digits/images.npy");
    let x = flattened(&Tensor::<u8, shape![?, 8, 8]>::read_npy(path)?)?;
    let (centres, clusters, passes): (Tensor<f32, shape![?, 64]>, _, _) = kmeans(&x, 10)?;
    let (sizes, inertia) = summary(&x, &centres, &clusters)?;
    Ok((passes, sizes.to_vec(), inertia))
}

fn main() -> Result<(), shapewise::Error> {
    let (passes, sizes, inertia) = cluster_digits()?;
    println!("converged after {passes} passes, with inertia {inertia}\ncluster sizes: {sizes:?}");
    Ok(())
}

/// The expected values are from `scripts/example_references.py`.
#[test]
fn it_matches_numpy() {
    let (passes, sizes, inertia) = cluster_digits().unwrap();
    assert_eq!((passes, sizes), (13, vec![179, 120, 89, 178, 163, 370, 181, 199, 164, 154]));
    assert!((inertia / 1167859.4 - 1.0).abs() < 1e-5, "{inertia}");
}
