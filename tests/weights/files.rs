//! `q8` and `q4` in safetensors files, and fields that have several keys.

use crate::quantised::{expand, to_q4, to_q8};
use crate::{Outcome, allocations, fails_with, noise};
use shapewise::half::{bf16, f16};
use shapewise::{ErrorKind, Storage, prelude::*};

type Matrix<T> = Tensor<T, shape![?, ?]>;

/// What `value` loads as after it has been saved.
pub fn through_file<T: Tree>(value: &impl Tree) -> Result<T, shapewise::Error> {
    let folder = tempfile::tempdir().unwrap();
    value.save_safetensors(folder.path().join("x"))?;
    T::from_safetensors(folder.path().join("x"))
}

fn matrix<T: shapewise::Element>(
    rows: usize,
    columns: usize,
    convert: impl Fn(f32) -> T,
) -> Matrix<T> {
    Tensor::from_vec([rows, columns], noise(rows, columns).into_iter().map(convert).collect())
        .unwrap()
}

#[test]
fn floats_load_as_a_cast_would_quantise_them() -> Outcome {
    // Several pieces, which end within rows. Every float type holds these numbers.
    let exact = |x: f32| (x * 64.0).round() / 8.0;
    let (rows, columns) = (1500, 96);
    let floats = matrix(rows, columns, exact);
    let saved = (
        matrix(rows, columns, |x| f64::from(exact(x))),
        floats.clone(),
        matrix(rows, columns, |x| f16::from_f32(exact(x))),
        matrix(rows, columns, |x| bf16::from_f32(exact(x))),
    );
    let (eight, four) = (to_q8(&floats)?, to_q4(&floats)?);
    assert!(through_file::<[Matrix<q8>; 4]>(&saved)?.iter().all(|found| *found == eight));
    assert!(through_file::<[Matrix<q4>; 4]>(&saved)?.iter().all(|found| *found == four));
    Ok(())
}

#[test]
fn the_floats_are_never_held_whole() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x");
    (Matrix::<f32>::zeros([1024, 1024])?,).save_safetensors(&path)?;
    let usage = allocations::of(|| drop(<(Matrix<q4>,)>::from_safetensors(&path).unwrap()));
    assert!(usage.peak < 1 << 20, "{}", usage.peak);
    Ok(())
}

#[test]
fn quantised_tensors_load_back_equal_or_convert() -> Outcome {
    let saved = (to_q8(&noise(2100, 64))?, to_q4(&noise(3, 96))?, to_q4(&noise(0, 32))?, 7u8);
    assert!(through_file::<(Matrix<q8>, Matrix<q4>, Matrix<q4>, u8)>(&saved)? == saved);
    let (wide, eight, _, _): (Matrix<f32>, Matrix<q8>, Matrix<bf16>, u8) = through_file(&saved)?;
    assert!(wide == expand(&saved.0)? && eight == to_q8(&expand(&saved.1)?)?);
    Ok(())
}

#[test]
fn what_blocks_cannot_hold_is_an_error() -> Outcome {
    fn load<T: Storage>(saved: impl Tree) -> Result<(Matrix<T>,), shapewise::Error> {
        through_file(&(saved,))
    }
    let ragged = load::<q8>(matrix(2, 33, |x| x)).unwrap_err();
    assert_eq!(ragged.kind(), ErrorKind::Shape);
    assert!(
        ragged.to_string().contains("f32[2, 33], but q8[?, ?] is needed (the last axis is not a")
    );
    fails_with(load::<q8>(matrix(1, 32, |_| 1i8)), "the element type does not convert");
    fails_with(load::<u8>(to_q8(&noise(1, 32))?), "it is q8[1, 32], but u8[?, ?] is needed");
    for (value, text) in [(-1e6, "-1000000.0"), (f32::NAN, "NaN"), (f32::INFINITY, "inf")] {
        let mut floats = matrix(2, 32, |x| x);
        floats[[1, 5]] = value;
        fails_with(load::<q4>(floats), &format!("key `0`: it holds {text}, which q4 cannot hold"));
    }
    fails_with(load::<q8>(matrix(1, 32, |_| 1e300)), "it holds 1e300, which is too large for q8");
    fails_with(load::<f16>(to_q8(&[[1e5; 32]])?), "which is too large for f16");
    Ok(())
}

#[test]
fn blocks_are_bytes_to_other_readers() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x");
    (to_q8(&[[127.0; 32]; 9])?,).save_safetensors(&path)?;
    let bytes = std::fs::read(&path).unwrap();
    let (header, data) = bytes[8..].split_at(bytes.len() - 8 - 9 * 34);
    let header = std::str::from_utf8(header).unwrap();
    assert!(header.contains(r#""dtype":"U8","shape":[9,34]"#) && data[..3] == [0, 0x3c, 127]);
    for (old, new, cause) in [
        ("q8", "q4", "q4 in bytes of shape [9, 34]"),
        ("q8", "q3", "q3 in"),
        ("9,34", "34,9", "q8 in"),
    ] {
        std::fs::write(&path, [&bytes[..8], header.replace(old, new).as_bytes(), data].concat())
            .unwrap();
        fails_with(<(Matrix<f32>,)>::from_safetensors(&path), cause);
    }
    Ok(())
}

graph! {
    use shapewise::nn::LayerNorm;

    struct OldNorm {
        gamma: f32[2],
        beta: f32[2],
    }
    struct Old {
        encoder: Vec<OldNorm>,
    }
    struct Prefixed {
        bert: Old,
    }
    struct Body {
        #[key = "layers"]
        #[key = "encoder"]
        norms: Vec<LayerNorm<2>>,
    }
    struct Either {
        #[key = ""]
        #[key = "bert"]
        body: Body,
    }
    struct New {
        layers: Vec<LayerNorm<2>>,
    }

    struct Both {
        weight: f32[2],
        gamma: f32[2],
        bias: f32[2],
    }
    struct Clash {
        #[key = "a"]
        #[key = "b"]
        a: Option<f32>,
        b: f32,
    }
}

#[test]
fn a_field_loads_from_any_of_its_keys_and_saves_under_the_first() -> Outcome {
    let old = Old { encoder: vec![OldNorm { gamma: tensor![1.0, 2.0], beta: tensor![3.0, 4.0] }] };
    for loaded in [through_file::<Either>(&old)?, through_file(&Prefixed { bert: old.clone() })?] {
        let New { layers } = through_file(&loaded)?;
        assert_eq!((&layers[0].weight, &layers[0].bias), (&tensor![1.0, 2.0], &tensor![3.0, 4.0]));
    }
    Ok(())
}

#[test]
fn several_keys_hide_no_mistake() -> Outcome {
    let x = || tensor![1.0, 2.0];
    let both = (Both { weight: x(), gamma: x(), bias: x() },);
    fails_with(through_file::<(LayerNorm<U2>,)>(&both), "`0.gamma` is unused");
    fails_with(
        through_file::<(LayerNorm<U2>,)>(&((x(),),)),
        "there is no `0.weight` and no `0.gamma`",
    );
    fails_with(through_file::<Clash>(&Clash { a: None, b: 1.0 }), "`a` would load from `b`");
    assert_eq!(through_file::<Clash>(&Clash { a: Some(2.0), b: 1.0 })?.a, Some(2.0));
    Ok(())
}
