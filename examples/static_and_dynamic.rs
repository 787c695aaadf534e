//! Five questions about shapes that TensorFlow users often ask, answered by the type system.
//!
//! A tensor's *static* shape is in its type, and `get_shape()` prints it. Its *dynamic* shape is
//! what `shape()` finds at run time. The mistakes named below are in `ui-tests/graphs/`.

use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};

type Outcome = Result<(), shapewise::Error>;

/// Prints both shapes of a tensor, and checks the static one.
macro_rules! show {
    ($tensor:ident is $expected:literal) => {
        let (known, found) = ($tensor.get_shape().to_string(), $tensor.shape());
        println!("   {:<10} static {known:<19} dynamic {found:?}", stringify!($tensor));
        assert_eq!(known, $expected);
    };
}

graph! {
    /// To promise `i32[4]` for the values would not compile.
    fn distinct(x: i32[4]) -> (i32[?], i64[1]) {
        let (values, _) = unique(x);
        (values, shape(values))
    }

    fn even_and_odd(x: i32[4]) -> _ {
        dynamic_partition(x, x % 2, 2)
    }
}

fn sizes_that_depend_on_data() -> Outcome {
    println!("1. Why does `unique` lose the static shape? Its size depends on the data.");
    for (x, count) in [(tensor![0, 1, 2, 3], 4), (tensor![0, 0, 0, 0], 1)] {
        let ((values, size), (even, odd)) = (distinct(&x)?, even_and_odd(&x)?);
        println!("   x = {x}");
        show!(x is "(4,)");
        show!(values is "(?,)");
        show!(even is "(?,)");
        show!(odd is "(?,)");
        assert_eq!(size.to_vec(), [count]);
    }
    Ok(())
}

graph! {
    /// Without the `allow`, `show_shape` warns while compiling: "`rows` is f32[128, 2, 64]".
    #[allow(deprecated)]
    fn embed(rng: &mut Rng, ids: i32[128, 2]) -> _ {
        let table = random_uniform(rng, [50000, 64], -1.0, 1.0);
        let rows = embedding_lookup(table, ids);
        show_shape(rows)
    }
}

fn a_lookup() -> Outcome {
    println!("2. What shape does a lookup give? That of the ids, and then that of a row.");
    let ids = Tensor::<i32, shape![128, 2]>::from_fn([128, 2], |[i, j]| (300 * i + j) as i32)?;
    let rows: Tensor<f32, shape![128, 2, 64]> = embed(&mut StdRng::seed_from_u64(0), &ids)?;
    show!(rows is "(128, 2, 64)");
    Ok(())
}

graph! {
    fn samples(rng: &mut Rng) -> _ {
        let normal = random_normal(rng, [10, 32, 32, 128]);
        let gamma = random_gamma(rng, [3, 3, 1], 2.0);
        (normal, gamma, [[1, 2, 3], [4, 5, 6]], [rank(normal), rank(gamma)])
    }
}

fn ranks() -> Outcome {
    println!("3. How do I get a rank or a shape? Both are in the type, so nothing has to run.");
    let (normal, gamma, constant, ranks) = samples(&mut StdRng::seed_from_u64(0))?;
    show!(normal is "(10, 32, 32, 128)");
    show!(gamma is "(3, 3, 1)");
    show!(constant is "(2, 3)");
    assert_eq!((normal.rank(), gamma.rank(), ranks.to_vec()), (4, 3, vec![4, 3]));
    Ok(())
}

graph! {
    /// `get_shape(foo)[0]` would be a compile error that points to `shape(foo)[0]`.
    fn columns(foo: f32[?]) -> _ {
        let n = shape(foo)[0];
        (reshape(foo, [n, 1]), reshape(foo, stack([n, 1])))
    }
}

fn reshaping_by_an_unknown_size() -> Outcome {
    println!("4. How do I reshape by an unknown size? Sizes are values, and the 1 stays static.");
    let (listed, stacked) = columns(&vec![1.0, 2.0, 3.0])?;
    show!(listed is "(?, 1)");
    show!(stacked is "(?, 1)");
    Ok(())
}

graph! {
    fn one_for_each_row(a: f32[1, 5], b: f32[?, 12]) -> _ {
        let rows = shape(b)[0];
        (tile(a, stack([rows, 1])), fill(stack([rows, 5]), 0.5))
    }

    fn three_rows(x: f32[?, 5]) -> _ {
        set_shape(x, [3, ?])
    }
}

fn tiling_by_an_unknown_size() -> Outcome {
    println!("5. Does `tile` by an unknown size forget the rest? No, and `set_shape` adds more.");
    let a = tensor![[1.0, 2.0, 3.0, 4.0, 5.0]];
    let (tiled, filled) = one_for_each_row(&a, &Tensor::<f32, shape![?, 12]>::zeros([3, 12])?)?;
    let checked = three_rows(&tiled)?;
    show!(tiled is "(?, 5)");
    show!(filled is "(?, 5)");
    show!(checked is "(3, 5)");
    let error = three_rows(&a).expect_err("one row is not three");
    println!("   with one row: {error}");
    assert!(error.to_string().starts_with("`set_shape` needs axis 0 of `x` to be 3, but it is 1"));
    Ok(())
}

fn main() -> Outcome {
    sizes_that_depend_on_data()?;
    a_lookup()?;
    ranks()?;
    reshaping_by_an_unknown_size()?;
    tiling_by_an_unknown_size()
}

#[test]
fn every_answer_holds() -> Outcome {
    main()
}
