//! A detector's post-processing. How many boxes are left depends on the data, twice over.

use shapewise::prelude::*;

graph! {
    /// Keeps the confident boxes that no better one overlaps. `K` ties the three results together.
    fn detect<N, C, K>(
        boxes: f32[N, 4],
        logits: f32[N, C],
        least: f32,
    ) -> (f32[K, 4], i64[K], f32[K]) {
        let chances = softmax(logits);
        let scores = max(chances, axis = 1);
        let is_confident = scores >= least;
        let boxes = boolean_mask(boxes, is_confident);
        let classes = boolean_mask(argmax(chances, 1), is_confident);
        let scores = boolean_mask(scores, is_confident);

        let kept = non_max_suppression(boxes, scores, 100, iou = 0.4);
        (gather(boxes, kept), gather(classes, kept), gather(scores, kept))
    }
}

type Matrix<Columns> = Tensor<f32, (Dyn, Columns)>;

/// What a detector might give for five objects: twelve jittered guesses at each, over three classes.
fn guesses() -> Result<(Matrix<U4>, Matrix<U3>), shapewise::Error> {
    let jitter = |guess: usize, column: usize| ((guess * 37 + column * 11) % 23) as f32 / 23.0;
    let boxes = Tensor::from_fn([60, 4], |[guess, corner]| {
        (guess % 5 * 30 + corner / 2 * 40) as f32 + 8.0 * jitter(guess, corner)
    })?;
    let logits = Tensor::from_fn([60, 3], |[guess, class]| {
        let evidence = if class == guess % 5 % 3 { 0.07 * guess as f32 } else { 0.0 };
        evidence + jitter(guess, class)
    })?;
    Ok((boxes, logits))
}

fn main() -> Result<(), shapewise::Error> {
    let (boxes, logits) = guesses()?;
    for least in [0.6, 0.96, 0.999] {
        let (boxes, classes, scores) = detect(&boxes, &logits, least)?;
        println!("at least {least}: {} is {:?} at run time", boxes.get_shape(), boxes.shape());
        println!("  classes {classes}, scores {scores:.3}");
    }
    Ok(())
}

/// The expected values are from `scripts/example_references.py`.
#[test]
fn it_matches_numpy() {
    let (all, logits) = guesses().unwrap();
    let (boxes, classes, scores) = detect(&all, &logits, 0.6).unwrap();
    let kept = [56, 57, 58, 59, 55];
    assert_eq!(boxes.view(), all.view().select(shapewise::ndarray::Axis(0), &kept));
    assert_eq!(classes.to_vec(), [1, 2, 0, 1, 0]);
    let expected = [0.976492, 0.970131, 0.95754, 0.949627, 0.948133];
    assert!(scores.to_vec().iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{scores}");
    assert_eq!(detect(&all, &logits, 0.999).unwrap().0.shape(), [0, 4]);
}
