//! Habits from NumPy, PyTorch and TensorFlow.
#![allow(unused_variables)]
use shapewise::prelude::*;

graph! {
    fn at_sign(x: f32[2, 2], w: f32[2, 2]) -> _ { x @ w }

    fn colon(x: f32[2, 2]) -> _ { x[:, 0] }

    fn shape_field(x: f32[2, 2]) -> _ { x.shape[0] }

    fn dim_keyword(x: f32[2, 2]) -> _ { sum(x, dim = 1) }

    fn keepdim_keyword(x: f32[2, 2]) -> _ { mean(x, 1, keepdim = true) }

    fn tensorflow_name(x: f32[2, 2]) -> _ { reduce_sum(x) }

    fn old_tensorflow_name(x: f32[2]) -> _ { pack([x, x]) }

    fn none_as_a_size(x: f32[None, 2]) -> _ { x }

    fn minus_one_as_a_size(x: f32[-1, 2]) -> _ { x }

    fn capital_t(x: f32[2, 2]) -> _ { x.T }

    fn two_stars(x: f32[2]) -> _ { x ** 2.0 }

    fn tilde(mask: bool[2]) -> _ { ~mask }

    fn module_prefix(x: f32[2]) -> _ { np.exp(x) }

    fn new_axis(x: f32[2]) -> _ { x[None] }

    fn mask_as_index(x: f32[2]) -> _ { x[x > 0.0] }

    fn ids_as_index(x: f32[2], ids: i64[5]) -> _ { x[ids] }

    fn torch_max(x: f32[2, 2]) -> _ { x.max(0) }

    fn torch_transpose(x: f32[2, 3, 4]) -> _ { x.transpose(1, 2) }

    fn torch_reshape(x: f32[2, 3]) -> _ { x.reshape(3, 2) }

    fn torch_unsqueeze(x: f32[2]) -> _ { x.unsqueeze(0) }

    fn parts_without_brackets(x: f32[2]) -> _ { concat(x, x) }

    fn python_true(x: f32[2, 2]) -> _ { sum(x, 0, keepdims = True) }

    fn no_generator() -> _ { random_normal([2, 2]) }

    fn torch_dropout(x: f32[2]) -> _ { dropout(x, 0.5) }

    fn torch_size(x: f32[2, 3]) -> _ { x.size(0) }

    fn assignment_by_mask(mut x: f32[2]) { x[x < 0.0] = 0.0; }

    fn no_let(x: f32[2]) { y = x * 2.0; }

    fn numpy_dtype() -> _ { zeros([2], dtype = float32) }

    fn append(x: f32[2], rows: &mut Vec<f32[2]>) { rows.append(x); }
}

fn main() {}
