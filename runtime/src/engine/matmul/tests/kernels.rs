//! Each kernel by name: its results and its checks.

use super::super::Update;
use super::super::choose::{self, Method};
use super::super::floats::Matmul;
use super::super::problem::Problem;
use super::super::rhs::Rhs;
use super::super::skinny::ThinSide;
use super::{SITE, Strided, elements, out};
use crate::Element;
use crate::engine::Array;
use crate::engine::cpu::{Widths, for_each_level};
use crate::engine::threads::in_pool;
use std::panic::catch_unwind;

/// For each method, the items, rows, depth and columns of a matmul that it is chosen for, and
/// whether `b` is column-major. The deep ones have their depth split.
pub(super) const CASES: [(Method, [usize; 4], bool); 12] = [
    (Method::Gemm, [2, 50, 160, 83], false),
    (Method::Gemm, [1, 20, 2112, 67], true),
    (Method::GemmInPlace, [3, 5, 64, 35], false),
    (Method::Gemv, [2, 3, 96, 301], false),
    (Method::Gemv, [1, 1, 608, 1001], false),
    (Method::Skinny(ThinSide::Rows), [2, 3, 96, 50], true),
    (Method::Skinny(ThinSide::Rows), [1, 2, 8320, 11], true),
    (Method::Skinny(ThinSide::Columns), [2, 50, 320, 2], true),
    (Method::Skinny(ThinSide::Columns), [1, 50, 320, 2], false),
    (Method::Dots, [9, 1, 96, 1], true),
    (Method::Dots, [3, 1, 33_024, 1], true),
    (Method::Batched, [301, 3, 4, 2], false),
];

/// Small whole numbers, which make every order of summing exact.
pub(super) fn whole_numbers<T: From<i8>>(len: usize) -> Vec<T> {
    super::noise(len).into_iter().map(|x| T::from((x * 5.0) as i8)).collect()
}

/// A batch of matrices, each stored by rows or by columns.
pub(super) fn batch<T: Element>(data: &[T], sizes: [usize; 3], transposed: bool) -> Array<'_> {
    let [_, rows, columns] = sizes.map(|size| size as i64);
    let strides = if transposed { [rows * columns, 1, rows] } else { [rows * columns, columns, 1] };
    Strided::new(&sizes, &strides).over(data)
}

/// Runs `body` on the problem of two batches, and returns the result that it has filled.
pub(super) fn with_problem(a: &Array<'_>, b: &Array<'_>, body: impl FnOnce(&Problem)) -> Vec<f32> {
    let out = out::<f32>(&[a.shape()[0], a.shape()[1], b.shape()[2]]).zeroed();
    let mut problem = Problem::at(a, b, &out);
    problem.group(a.layout(), b.layout(), 1, 1);
    body(&problem);
    elements(&out.into_array())
}

/// # Safety
/// The problem must be from [`with_problem`], and `b` must have the layout of its right operand.
pub(super) unsafe fn force<R: Rhs<f32>>(
    method: Method,
    problem: &Problem,
    b: &(impl Fn(usize) -> R + Sync),
) {
    let (all_rows, update, site) = (problem.a.rows.len, Update::Overwrite, SITE);
    let matmul = Matmul { problem, method, all_rows, packed: None, update, upcoming: None, site };
    // SAFETY: the problem is valid, and `b` is its right operand.
    unsafe { matmul.run(&|item| problem.a.matrix(item), b, Widths::of::<f32>()) }.unwrap();
}

fn forced(method: Method, a: &Array<'_>, b: &Array<'_>) -> Vec<f32> {
    // SAFETY: `b` is the problem's own operand.
    with_problem(a, b, |problem| unsafe { force(method, problem, &|item| problem.b.matrix(item)) })
}

#[test]
fn each_method_is_chosen_and_matches_a_plain_loop() {
    for (method, [items, m, k, n], transposed) in CASES {
        let (x, y) = (whole_numbers::<f32>(items * m * k), whole_numbers::<f32>(items * k * n));
        let (a, b) = (batch(&x, [items, m, k], false), batch(&y, [items, k, n], transposed));
        let y = elements::<f32>(&b);
        let element = |index: usize| -> f32 {
            let (row, j) = (index / n, index % n);
            (0..k).map(|p| x[row * k + p] * y[(row / m * k + p) * n + j]).sum()
        };
        let expected: Vec<_> = (0..items * m * n).map(element).collect();
        let compare = || {
            with_problem(&a, &b, |problem| {
                assert_eq!(choose::method::<f32>(problem, m, Widths::of::<f32>()), method);
            });
            assert!(forced(method, &a, &b) == expected, "{method:?}, depth {k}");
        };
        in_pool(1, || for_each_level(compare));
        in_pool(16, compare);
    }
}

#[test]
#[cfg_attr(panic = "abort", ignore)]
fn a_kernel_panics_on_a_problem_that_it_cannot_compute() {
    for (method, [m, k, n], transposed) in [
        (Method::GemmInPlace, [4, 20, 1], false),
        (Method::GemmInPlace, [4, 20, 32], true),
        (Method::Gemv, [17, 20, 32], false),
        (Method::Gemv, [2, 20, 1], false),
        (Method::Gemv, [2, 20, 32], true),
        (Method::Skinny(ThinSide::Rows), [2, 3, 9], true),
        (Method::Dots, [2, 20, 1], true),
        (Method::Batched, [9, 2, 9], false),
    ] {
        let (x, y) = (vec![1f32; m * k], vec![1f32; k * n]);
        let run =
            || forced(method, &batch(&x, [1, m, k], false), &batch(&y, [1, k, n], transposed));
        assert!(catch_unwind(run).is_err(), "{method:?}");
    }
}
