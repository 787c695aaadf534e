//! Means never wrap, and neither do the sums of narrow integers.

use crate::{Outcome, failure};
use shapewise::prelude::*;

graph! {
    fn signed_mean<N>(x: i64[N]) -> i64 {
        mean(x)
    }
    fn unsigned_mean<N>(x: u64[N]) -> u64 {
        mean(x)
    }
    fn column_means<N>(x: i32[N, 2]) -> i32[2] {
        mean(x, 0)
    }

    fn total<N>(x: u8[N]) -> u8 {
        sum(x)
    }
    fn multiplied<N>(x: i8[N]) -> i8 {
        prod(x)
    }
    fn running<N>(x: i16[N]) -> i16[N] {
        cumsum(x, 0)
    }
    fn product(a: i8[1, 3], b: i8[3, 1]) -> i8[1, 1] {
        matmul(a, b)
    }
    fn dot<N>(a: u16[N]) -> u16 {
        matmul(a, a)
    }
    fn cubes<N>(a: u8[N]) -> u8 {
        einsum("i,i,i->", a, a, a)
    }
    fn segments<N>(x: u8[N], ids: i64[N]) -> u8[2] {
        unsorted_segment_sum(x, ids, 2)
    }
    fn scattered<N>(x: i8[2], ids: i64[N], updates: i8[N]) -> i8[2] {
        scatter_add(x, ids, updates)
    }
}

#[test]
fn a_mean_is_exact() -> Outcome {
    let mut state = 1u64;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        state
    };
    let mut rows = vec![vec![u64::MAX; 7], vec![i64::MAX as u64; 6], vec![1 << 63; 5]];
    rows.extend([vec![u64::MAX, 0], vec![1 << 63, i64::MAX as u64], vec![u64::MAX - 6, 2]]);
    rows.extend((1..200).map(|len| (0..len).map(|_| next()).collect()));
    for row in rows {
        let (count, signed) =
            (row.len() as i128, row.iter().map(|&x| x as i64).collect::<Vec<_>>());
        let expected = row.iter().map(|&x| i128::from(x)).sum::<i128>() / count;
        assert_eq!(i128::from(unsigned_mean(&row)?), expected);
        let expected = signed.iter().map(|&x| i128::from(x)).sum::<i128>() / count;
        assert_eq!(i128::from(signed_mean(&signed)?), expected);
    }
    let limits = [[i32::MAX, i32::MIN], [i32::MAX, i32::MIN + 1]];
    assert_eq!(column_means(&limits)?.to_vec(), [i32::MAX, i32::MIN + 1]);
    Ok(())
}

#[test]
fn a_narrow_sum_that_fits_is_exact() -> Outcome {
    assert_eq!(total(&[200, 55])?, 255);
    assert_eq!(multiplied(&[64, 2, -1])?, -128);
    assert_eq!(multiplied(&[vec![127; 5000], vec![0]].concat())?, 0);
    assert_eq!(running(&[-32_768, 32_767, 32_767])?.to_vec(), [-32_768, -1, 32_766]);
    assert_eq!(product(&[[100, 100, 1]], &[[100], [-100], [-128]])?.to_vec(), [-128]);
    assert_eq!((dot(&[255, 22])?, cubes(&[6, 3])?), (65_509, 243));
    assert_eq!(segments(&[200, 100, 55], &[0, 1, 0])?.to_vec(), [255, 100]);
    assert_eq!(scattered(&[100, 0], &[0, 0], &[100, -90])?.to_vec(), [110, 0]);
    Ok(())
}

#[test]
fn a_narrow_sum_that_does_not_fit_says_to_cast() {
    for message in [
        failure(total(&[200, 56])),
        failure(multiplied(&[64, 2])),
        failure(multiplied(&[2; 64])),
        failure(running(&[-32_768, -1, 5])),
        failure(product(&[[16, 0, 0]], &[[16], [0], [0]])),
        failure(dot(&[32_768; 4])),
        failure(cubes(&[6, 4])),
        failure(segments(&[200, 100], &[1, 1])),
        failure(scattered(&[100, 0], &[0], &[28])),
    ] {
        assert!(message.contains("does not fit") && message.contains("cast"), "{message}");
    }
}
