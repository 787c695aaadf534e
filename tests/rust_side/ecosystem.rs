//! What Rust programmers expect of any library.

use shapewise::prelude::*;

#[test]
fn an_error_works_with_anyhow_and_keeps_its_kind() {
    let run =
        || -> anyhow::Result<Tensor<f32, shape![2]>> { Ok(Tensor::from_vec([2], vec![1.0])?) };
    let error = run().unwrap_err();
    assert_eq!(error.downcast_ref().map(shapewise::Error::kind), Some(shapewise::ErrorKind::Shape));
}

#[test]
fn a_tensor_goes_through_serde_and_its_shape_is_checked() {
    let text = serde_json::to_string(&tensor![[1, 2, 3], [4, 5, 6]]).unwrap();
    assert_eq!(text, r#"{"v":1,"dim":[2,3],"data":[1,2,3,4,5,6]}"#);
    assert_eq!(serde_json::from_str::<Tensor<i32, shape![?, 3]>>(&text).unwrap()[[1, 0]], 4);
    let error = serde_json::from_str::<Tensor<i32, shape![3, 3]>>(&text).unwrap_err();
    assert!(error.to_string().contains("axis 0 to be 3, but it is 2"), "{error}");
}

#[test]
fn the_manual_lists_every_operation() {
    let (path, page) = ("docs/operations.md", shapewise_compiler::operation_reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let kept = std::fs::read_to_string(path).unwrap();
    assert!(
        kept.lines().eq(page.lines()),
        "{path} is out of date: run this test with UPDATE_DOCS=1"
    );
}
