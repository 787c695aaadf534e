use datafusion::arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use shapewise::{arrow::Column, prelude::*};
use shapewise_datafusion::SqlFunction;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

graph! {
    fn lengths<N, D>(points: f32[N, D]) -> f32[N] {
        sqrt(sum(square(points), 1))
    }

    fn divide<N>(a: i32[N], b: i32[N]) -> i32[N, 2] {
        stack([floor_div(a, b), floor_mod(a, b)], 1)
    }
}

fn context() -> SessionContext {
    let context = SessionContext::new();
    type Integers = Column<i32, shape![?]>;
    let functions = [
        SqlFunction::new("norm", |points: Column<f32, shape![?, ?]>| lengths(&points)),
        SqlFunction::new("norm2", |points: Column<f32, shape![?, 2]>| lengths(&points)),
        SqlFunction::new("divide", |(a, b): (Integers, Integers)| divide(&a, &b)),
        SqlFunction::new("one", |_: Integers| Tensor::<u8, shape![?]>::ones([1])),
    ];
    functions.into_iter().for_each(|function| context.register_udf(function.into()));
    context
}

/// The values of the first column, or the error.
async fn query(context: &SessionContext, sql: &str) -> String {
    let batches = match async { context.sql(sql).await?.collect().await }.await {
        Ok(batches) => batches,
        Err(error) => return error.to_string(),
    };
    let rows = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
    Vec::from_iter(rows.map(|(batch, row)| array_value_to_string(batch.column(0), row).unwrap()))
        .join("; ")
}

#[tokio::test]
async fn columns_and_constants_are_cast_and_computed() {
    for (sql, expected) in [
        ("SELECT norm2(p) FROM (VALUES ([3, 4]), ([5, 12])) t(p)", "5.0; 13.0"),
        (
            "SELECT norm(p) FROM (VALUES ([3.0, 4.0]), ([2.0, 3.0, 6.0]), ([-1.0])) t(p)",
            "5.0; 7.0; 1.0",
        ),
        ("SELECT divide(a, 4) FROM (VALUES (9), (-1)) t(a)", "[2, 1]; [-1, 3]"),
        ("SELECT divide(7, 2)", "[3, 1]"),
        ("SELECT divide(a, 4) FROM (VALUES (9)) t(a) WHERE a < 0", ""),
    ] {
        assert_eq!(query(&context(), sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn an_error_names_the_row_or_the_argument() {
    for (sql, expected) in [
        (
            "SELECT divide(100, v - 777, v) FROM generate_series(1, 5000) t(v)",
            "and v = 777: `floor_div`",
        ),
        (
            "SELECT norm2(p, id) FROM (VALUES (1, [3, 4]), (2, NULL)) t(id, p)",
            "column2 = NULL and column1 = 2: it holds a null",
        ),
        (
            "SELECT norm2(p, id) FROM (VALUES (1, [3, 4]), (2, [1, 2, 3])) t(id, p)",
            "column1 = 2: its lists do not fit the shape (?, 2)",
        ),
        (
            "SELECT divide(v, 2) FROM generate_series(2147483000, 2147484000) t(v)",
            "= 2147483648 and",
        ),
        ("SELECT divide(1.5, 2)", "argument 1 of `divide` cannot be Float64"),
        ("SELECT norm(1)", "argument 1 of `norm` cannot be Int64"),
        ("SELECT divide(1)", "`divide` needs 2 arguments, but gets 1"),
        ("SELECT one(a) FROM (VALUES (1), (2)) t(a)", "`one` gives 1 rows for 2"),
    ] {
        let found = query(&context(), sql).await;
        assert!(found.contains(expected), "{sql}: {found}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_is_loaded_until_that_succeeds_and_then_never_again() {
    let (context, loads) = (SessionContext::new(), Arc::new(AtomicUsize::new(0)));
    let counted = loads.clone();
    let load = move || if counted.fetch_add(1, Relaxed) == 0 { Err("no such file") } else { Ok(3) };
    let scale = |factor: &i64, x: Column<i64, shape![?]>| match x.shape() {
        [..=100] => Ok(x.to_tensor() * *factor),
        _ => panic!("a batch is too large"),
    };
    let function = SqlFunction::with_model::<_, _, _, _, String, _>("scale", load, scale);
    context.register_udf(function.batch_size(100).into());
    let failed = query(&context, "SELECT scale(a) FROM (VALUES (1)) t(a)").await;
    assert!(failed.contains("`scale` cannot load its model: no such file"), "{failed}");
    let total = query(&context, "SELECT sum(scale(v)) FROM generate_series(1, 50000) t(v)").await;
    assert_eq!((total, loads.load(Relaxed)), ((3 * 50_000i64 * 50_001 / 2).to_string(), 2));
}
