//! Syntax, literals, operators and indexing.

use crate::{Outcome, fails, grid, is};
use shapewise::ErrorKind::*;
use shapewise::prelude::*;

use shapewise::half::{bf16, f16};

#[test]
fn syntax_is_rusts() -> Outcome {
    graph! {
        fn f(x: f32[2, 2]) -> _ {
            // Shadowing, patterns and blocks.
            let (a, (b, _)) = (x[0], (x[1], 0));
            let a = {
                let twice = a * 2.0;
                twice + 1.0
            };
            let mut pair = (a, (b, 1.5));
            pair.0 += pair.1.0 * pair.1.1; /* `1.0` is two fields here. */
            (pair.0, x.sum(axis = -1, keepdims = true), sum(x, 0).square().max())
        }
        fn precedence(a: i64, b: i64) -> (i64, bool, i64) {
            (-a * b + a % b - a / b * 2, a < b || a > b && b > 100, a & 6 | 1 ^ b)
        }
        fn swapped(mut a: f32, mut b: f32) -> (f32, f32) {
            (a, b) = (b, a + b);
            (a, b)
        }
    }
    let (first, rows, top) = f(&grid(2, 2))?;
    is(first, "(2,)", &[4.0, 7.5]);
    is(rows, "(2, 1)", &[1.0, 5.0]);
    is(top, "()", &[16.0]);
    assert_eq!(precedence(7, 2)?, (-19, false, 7));
    assert_eq!(swapped(1.0, 2.0)?, (2.0, 3.0));
    Ok(())
}

#[test]
fn a_bare_literal_takes_the_type_of_what_it_meets() -> Outcome {
    graph! {
        fn operand(x: f64, n: u8) -> _ {
            (x * 0.1, 2 * x, n + 200)
        }
        fn cast() -> _ {
            (0.1 as f64, 3 as u8, 0.1f64, 1.5, 2)
        }
        fn annotation() -> (f64[], i16[2]) {
            let x: f64[] = 0.1;
            (x, [1, -2])
        }
        fn arms(c: bool) -> f64 {
            if c { 0.1 } else { 2 }
        }
        fn assigned(c: bool) -> i32 {
            let mut k = 0i32;
            k = if c { k + 1 } else { 2 };
            k = if c { 5 } else { k };
            k
        }
        fn constants() -> _ {
            ([[1.0, 2.0], [3.0, 4.0]], f32::INFINITY, i32::MIN, f64::EPSILON)
        }
    }
    let (tenth, twice, wrapped) = operand(1.0, 100)?;
    assert_eq!((tenth.item(), twice.item(), wrapped.item()), (0.1f64, 2.0f64, 44u8));
    let (a, b, c, d, e) = cast()?;
    assert_eq!(
        (a.item(), b.item(), c.item(), d.item(), e.item()),
        (0.1f64, 3u8, 0.1f64, 1.5f32, 2i64)
    );
    assert_eq!(annotation()?.0.item(), 0.1);
    assert_eq!((arms(true)?, arms(false)?, assigned(true)?, assigned(false)?), (0.1, 2.0, 5, 2));
    let (matrix, infinity, least, epsilon) = constants()?;
    is(matrix, "(2, 2)", &[1.0, 2.0, 3.0, 4.0]);
    assert_eq!(
        (infinity.item(), least.item(), epsilon.item()),
        (f32::INFINITY, i32::MIN, f64::EPSILON)
    );
    Ok(())
}

#[test]
fn division_casts_and_overflow_are_rusts() -> Outcome {
    graph! {
        fn divided(a: i32[2], b: i32) -> _ {
            (a / b, a % b, a * i32::MAX)
        }
        fn cast(x: f32[4]) -> _ {
            (x as u8, x as bool, x as i32 as i8)
        }
        fn power(a: i64, b: i64) -> i64 {
            pow(a, b)
        }
        fn lazy(a: i64) -> bool {
            a != 0 && 10 / a > 2 || a == 0
        }
    }
    let (quotient, remainder, wrapped) = divided(&[-7, 2], 2)?;
    assert_eq!(
        [quotient, remainder, wrapped].map(|x| x.to_vec()),
        [[-3, 1], [-1, 0], [i32::MIN + 7, -2]]
    );
    fails(divided(&[1, 2], 0), Value);
    let (saturated, truth, narrowed) = cast(&[-1.5, 300.0, f32::NAN, 0.0])?;
    assert_eq!(saturated.to_vec(), [0, 255, 0, 0]);
    assert_eq!(truth.to_vec(), [true, true, true, false]);
    assert_eq!(narrowed.to_vec(), [-1, 44, 0, 0]);
    assert_eq!(power(3, 50)?, 3i64.wrapping_pow(50));
    fails(power(3, -1), Value);
    assert_eq!([lazy(0)?, lazy(3)?, lazy(5)?], [true, true, false]);
    Ok(())
}

#[test]
fn nan_propagates() -> Outcome {
    graph! {
        fn f(x: f32[?]) -> _ {
            is_nan([max(x), min(x), maximum(x, 0.0)[1], minimum(0.0, x)[1], relu(x)[1], sign(x)[1]])
        }
    }
    assert_eq!(f(&[1.0, f32::NAN, 2.0])?.to_vec(), [true; 6]);
    Ok(())
}

#[test]
fn slices_are_read_and_assigned_as_in_ndarray() -> Outcome {
    graph! {
        fn read(x: f32[?, ?], n: usize) -> _ {
            (x[-1], x[.., 1..n], x[0][..;2], x[0, 1..;-2], x[0, ..=1])
        }
        fn write<T>(cache: &mut f32[2, ?], pos: usize, k: f32[2, T]) {
            cache[.., pos..pos + T] = k;
            cache[0][0] -= 1.0;
        }
    }
    let (last, columns, even, back, closed) = read(&grid(2, 5), 2)?;
    assert_eq!(last.to_vec(), [5.0, 6.0, 7.0, 8.0, 9.0]);
    assert_eq!(
        [columns.to_vec(), back.to_vec(), closed.to_vec()],
        [[1.0, 6.0], [4.0, 2.0], [0.0, 1.0]]
    );
    assert_eq!(even.to_vec(), [0.0, 2.0, 4.0]);
    let mut cache = Tensor::<f32, shape![2, ?]>::zeros([2, 3])?;
    write(&mut cache, 2, &[[7.0], [8.0]])?;
    assert_eq!(cache.to_vec(), [-1.0, 0.0, 7.0, 0.0, 0.0, 8.0]);
    fails(write(&mut cache, 3, &[[7.0], [8.0]]), Index);
    assert_eq!(cache.shape(), [2, 3]);
    Ok(())
}

#[test]
fn half_precision_floats_are_stored_moved_and_cast() -> Outcome {
    graph! {
        struct Table {
            rows: f16[?, 2],
            scale: bf16,
        }
        impl Table {
            fn new(x: f32[?, 2]) -> Self {
                Self { rows: x as f16, scale: 0.1 }
            }
            fn look_up(&self, ids: i64[?]) -> _ {
                gather(self.rows, ids) as f32 * self.scale as f32
            }
        }
        fn moved(x: bf16[2], c: bool) -> _ {
            let mut y = concat([x, zeros([1], bf16), reverse(x, 0)]);
            if c {
                y[2] = 1.5;
            }
            select(range(5) < 4, y, x[1]) as f16
        }
    }
    let table = Table::new(&[[0.1, 1e9], [1.0, 2.0]])?;
    assert_eq!(table.rows.to_vec()[..2], [f16::from_f32(0.1), f16::INFINITY]);
    assert_eq!(table.look_up(&[1])?.to_vec()[0], bf16::from_f32(0.1).to_f32());
    let y = moved(&[bf16::ONE, bf16::NEG_ONE], true)?;
    is(y, "(5,)", &[1.0, -1.0, 1.5, -1.0, -1.0].map(f16::from_f32));
    Ok(())
}

#[test]
fn shifts_are_rusts() -> Outcome {
    graph! {
        const BIG: usize = 1 << 4 + 1;
        fn signed<N>(x: i8[N], by: u32) -> _ {
            (x << by, x >> by)
        }
        fn unsigned<N>(x: u64[N], by: i8[N]) -> _ {
            (x << by, x >> by)
        }
        fn constant(mut x: i8[3]) -> _ {
            x >>= 1;
            concat([x, x >> 7, x << 7, [-7 >> 1, 1 << 2 | 1]])
        }
        fn halved(x: f32[BIG >> 3]) -> _ {
            x[..size(x) >> 1]
        }
    }
    let (small, large) = ([i8::MIN, -5, 0, 77, i8::MAX], [u64::MAX, 5 << 61]);
    for by in 0..8 {
        let (left, right) = signed(&small, by)?;
        is(left, "(5,)", &small.map(|x| x << by));
        is(right, "(5,)", &small.map(|x| x >> by));
    }
    for by in [0, 1, 33, 63] {
        let (left, right) = unsigned(&large, &[by; 2])?;
        is(left, "(2,)", &large.map(|x| x << by));
        is(right, "(2,)", &large.map(|x| x >> by));
    }
    fails(signed(&small, 8), shapewise::ErrorKind::Value);
    fails(unsigned(&large, &[1, -1]), shapewise::ErrorKind::Value);
    is(constant(&[-5, 2, 4])?, "(11,)", &[-3, 1, 2, -1, 0, 0, -128, -128, 0, -4, 5]);
    is(halved(&[1.0; 4])?, "(2,)", &[1.0; 2]);
    assert_eq!(BIG, 32);
    Ok(())
}

#[test]
fn a_function_of_bare_numbers_is_a_bare_number() -> Outcome {
    graph! {
        const LOG: f64 = log(10000.0);
        fn wide(x: f64) -> _ {
            [x * sqrt(2), x * pow(2.0, -0.5), LOG, std::f64::consts::LOG2_E]
        }
        fn narrow(x: u8) -> u8 {
            x * pow(2, 3) + abs(-3)
        }
    }
    let expected = [2f64.sqrt(), 2f64.powf(-0.5), 10000f64.ln(), std::f64::consts::LOG2_E];
    is(wide(1.0)?, "(4,)", &expected);
    assert_eq!(narrow(2)?, 19);
    Ok(())
}

#[test]
fn a_closed_range_may_end_at_the_greatest_of_its_type() -> Outcome {
    graph! {
        fn f(last: u8) -> (i64, i64) {
            let mut total = 0;
            for i in 254..=last {
                total += i as i64;
            }
            for &n in [1, 2].iter() {
                total += n;
            }
            (total, size(zeros([300])[..=last]))
        }
    }
    assert_eq!(f(255)?, (512, 256));
    Ok(())
}

#[test]
fn crossed_bounds_and_wide_padding_have_defined_results() -> Outcome {
    graph! {
        fn clipped(x: f32[?]) -> _ {
            clip(x, 2.0, 1.0)
        }
        fn pooled(x: f32[1, 2], padding: usize) -> _ {
            concat([
                max_pool2d(x, [1, 3], 1, [0, padding])[0],
                avg_pool2d(x, [1, 3], 1, [0, padding])[0],
            ])
        }
    }
    is(clipped(&[0.0, 1.5, 3.0])?, "(?,)", &[2.0; 3]);
    is(pooled(&[[-3.0, -6.0]], 2)?, "(?,)", &[-3.0, -3.0, -3.0, -6.0, -1.0, -3.0, -3.0, -2.0]);
    fails(pooled(&[[-3.0, -6.0]], 3), shapewise::ErrorKind::Value);
    Ok(())
}

#[test]
fn a_bare_float_keeps_its_digits_on_the_way_to_an_f64() -> Outcome {
    graph! {
        fn f(one: f64, c: bool) -> _ {
            let filled: f64[1] = fill([1], 0.1);
            let cast = [(if c { 0.1 } else { 0.2 }) as f64, select(c, 0.1, 0.2) as f64];
            concat([filled, cast, [one * select(c, 0.1, 0.2)], one * linspace(0.1, 0.2, 1)])
        }
    }
    is(f(1.0, true)?, "(5,)", &[0.1; 5]);
    Ok(())
}
