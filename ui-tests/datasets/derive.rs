use shapewise::prelude::*;

#[derive(Example)]
enum Choice {
    A,
}

#[derive(Example)]
struct Pair(i64, f32);

#[derive(Example)]
#[example(default)]
struct Options {
    #[example(rename = "a")]
    unknown: i64,
    #[example(key = label)]
    unquoted: i64,
    #[example(default, default)]
    twice: i64,
    id: i64,
    #[example(key = "id")]
    other: i64,
}

fn main() {
    let _ = Dataset::tfrecord("train").unwrap().parse::<Options>();
}
