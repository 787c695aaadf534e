//! `q8` and `q4` as types: their casts, their shapes, and how they cross calls.

use crate::{Outcome, noise};
use shapewise::ndarray::s;
use shapewise::{ErrorKind, prelude::*};

graph! {
    pub fn to_q8<O, I>(w: f32[O, I]) -> q8[O, I] {
        w as q8
    }
    pub fn to_q4<O, I>(w: f32[O, I]) -> q4[O, I] {
        w as q4
    }
    pub fn expand<W: Weight, O, I>(w: W[O, I]) -> f32[O, I] {
        w as f32
    }

    fn sizes(w: q4[?, ?]) -> (i64[2], i64[]) {
        (shape(w), size(w))
    }

    fn rows<O, I, N>(w: q4[O, I], ids: i64[N]) -> (f32[N, I], f32[N, I], f32[I], f32[O, N]) {
        (gather(w, ids), embedding_lookup(w as f32, ids), w[1] as f32, gather(w, ids, 1))
    }

    fn rearranged<O, I>(w: q8[O, I], flip: bool) -> q8[?, I] {
        let mut all: q8[?, I] = concat([w[1..], zeros_like(w[..1])]);
        for _ in 0..2 {
            all = if flip { reverse(all, 0) } else { all[1..] };
        }
        all
    }

    struct Tiny {
        w: q8[2, 32],
        others: Vec<q4[1, 32]>,
    }

    impl Tiny {
        fn new(w: f32[2, 32]) -> Self {
            Self { w: w as q8, others: [for row in w { expand_dims(row, 0) as q4 }] }
        }

        fn double(&mut self) {
            self.w = (2.0 * self.w as f32) as q8;
        }

        fn sums(&self) -> f32[3] {
            let ones = ones([32]);
            concat([linear(ones, self.w), linear(ones, self.others[1])])
        }
    }

    // These are names of types, but they were free for variables and functions first.
    fn quarters(q4: f32, q8: f32) -> f32 {
        q4 + q8
    }
}

#[test]
fn a_block_is_rounded_as_its_format_says() -> Outcome {
    // The scales are 1 / 4 and -2.
    let mut w = [[0.0; 32]; 1];
    w[0][..5].copy_from_slice(&[-31.75, 0.1, 0.125, -0.4, 7.0]);
    assert_eq!(expand(&to_q8(&w)?)?.as_slice()[..6], [-31.75, 0.0, 0.25, -0.5, 7.0, 0.0]);
    w[0][..5].copy_from_slice(&[16.0, -16.0, 0.9, 1.1, -5.2]);
    w[0][31] = 3.1;
    let expanded = expand(&to_q4(&w)?)?.into_vec();
    assert_eq!((&expanded[..6], expanded[31]), (&[16.0, -14.0, 0.0, 2.0, -6.0, 0.0][..], 4.0));
    Ok(())
}

#[test]
fn the_error_is_within_the_documented_bounds() -> Outcome {
    let w = noise(37, 96);
    for (expanded, bound) in
        [(expand(&to_q8(&w)?)?, 1.0 / 220.0), (expand(&to_q4(&w)?)?, 1.0 / 7.9)]
    {
        for (own, rounded) in w.as_slice().unwrap().chunks(32).zip(expanded.as_slice().chunks(32)) {
            let peak = own.iter().fold(0f32, |peak, x| peak.max(x.abs()));
            assert!(own.iter().zip(rounded).all(|(a, b)| (a - b).abs() <= bound * peak));
        }
    }
    Ok(())
}

#[test]
fn a_block_that_cannot_be_stored_is_all_nan() -> Outcome {
    for bad in [f32::NAN, f32::NEG_INFINITY, 1e9] {
        let mut w = [[1.0; 64]];
        w[0][40] = bad;
        for expanded in [expand(&to_q8(&w)?)?, expand(&to_q4(&w)?)?] {
            let (good, spoilt) = expanded.as_slice().split_at(32);
            assert!(
                good.iter().all(|x| (x - 1.0).abs() < 1e-3) && spoilt.iter().all(|x| x.is_nan())
            );
        }
    }
    assert_eq!(expand(&to_q8(&[[1e-42; 32]])?)?.into_vec(), [0.0; 32]);
    Ok(())
}

#[test]
fn a_quantised_tensor_has_its_logical_shape() -> Outcome {
    let w = to_q4(&noise(3, 64))?;
    assert_eq!((w.shape(), w.len(), format!("{w:?}")), ([3, 64], 192, "q4[3, 64] ..".into()));
    assert_eq!(sizes(&w)?, (tensor![3, 64], Tensor::scalar(192)));
    assert_eq!(w.clone().set_shape::<shape![3, 64]>()?, w);
    assert_eq!(to_q4(&noise(0, 32))?.shape(), [0, 32]);
    assert_eq!(expand(&to_q8(&noise(2, 0))?)?.shape(), [2, 0]);
    let error = to_q8(&noise(2, 40)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert!(error.to_string().contains("a multiple of 32, but it is 40"), "{error}");
    Ok(())
}

#[test]
fn rows_can_be_gathered_sliced_and_joined() -> Outcome {
    let w = to_q4(&noise(5, 64))?;
    let (whole, ids) = (expand(&w)?.into_array(), [4, 0, 4]);
    let picked = |axis| whole.select(shapewise::ndarray::Axis(axis), &ids.map(|id| id as usize));
    let (gathered, looked_up, second, columns) = rows(&w, &ids)?;
    assert_eq!((gathered.view(), looked_up.view()), (picked(0).view(), picked(0).view()));
    assert_eq!((second.view(), columns.view()), (whole.row(1), picked(1).view()));

    let w = to_q8(&noise(5, 64))?;
    let (whole, rest) = (expand(&w)?.into_array(), expand(&rearranged(&w, false)?)?.into_array());
    assert_eq!(rest.slice(s![..2, ..]), whole.slice(s![3.., ..]));
    assert!(rest.nrows() == 3 && rest.row(2).iter().all(|&x| x == 0.0));
    assert_eq!(expand(&rearranged(&w, true)?)?.view().slice(s![..4, ..]), whole.slice(s![1.., ..]));
    Ok(())
}

#[test]
fn small_static_ones_live_in_structs_and_lists() -> Outcome {
    let mut tiny = Tiny::new(&[[127.0; 32], [-254.0; 32]])?;
    tiny.double()?;
    let expected = [254.0 * 32.0, -508.0 * 32.0, -254.0 * 32.0];
    assert!(tiny.sums()?.as_slice().iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-6));
    assert_eq!(quarters(1.0, 2.0)?, 3.0);
    Ok(())
}
