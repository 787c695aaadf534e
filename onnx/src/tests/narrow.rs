use super::*;
use crate::Precision;

/// Whether a 3 by 3 convolution of 32 channels becomes a `linear` in this precision.
fn is_narrowed(precision: Precision, filters: i64, stride: i64) -> bool {
    let mut convolution = node("Conv", &["x", "w"], "y");
    convolution.attributes.push(proto::Attribute {
        name: "strides".into(),
        ints: vec![stride; 2],
        ..Default::default()
    });
    let mut model = model(vec![convolution]);
    graph(&mut model).inputs = vec![value("x", &["1", "32", "8", "8"])];
    graph(&mut model).initializers.push(proto::Tensor {
        name: "w".into(),
        element: 1,
        sizes: vec![filters, 32, 3, 3],
        floats: vec![0.5; filters as usize * 32 * 3 * 3],
        ..Default::default()
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, model.encode_to_vec()).unwrap();
    Import::new(file.path()).precision(precision).run().unwrap().source.contains("linear(")
}

#[test]
fn small_convolutions_that_suit_winograd_stay_in_floats() {
    for precision in [Precision::Bf16, Precision::Q8] {
        assert!(!is_narrowed(precision, 255, 1));
        assert!(is_narrowed(precision, 256, 1));
        assert!(is_narrowed(precision, 255, 2));
    }
}
