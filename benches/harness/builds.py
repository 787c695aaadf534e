"""Times the compiler on long programs, and a debug build's loops beside a release build's.

Run `python3 -m harness.builds` in `benches/`. It builds a small crate in `target/builds`.
"""

from __future__ import annotations

import argparse
import os
import random
import subprocess
from pathlib import Path

BENCHES = Path(__file__).resolve().parents[1]
CRATE = BENCHES / "target" / "builds"

MANIFEST = """\
[package]
name = "builds"
version = "0.0.0"
edition = "2024"

[workspace]

[dependencies]
shapewise = {{ path = "../../../runtime", default-features = false }}

[profile.dev]
opt-level = {level}

[profile.dev.package.shapewise]
opt-level = 3
debug-assertions = false
overflow-checks = false
"""

LOOPS = """\
use shapewise::prelude::*;
use std::time::Instant;

graph! {
    fn map<N, D>(x: f32[N, D]) -> _ { x * x + 1.0 }
    fn activation<N, D>(x: f32[N, D]) -> _ { gelu(x * 0.5, approximate = true) }
    fn rows<N, D>(x: f32[N, D]) -> _ { softmax(x) }
    fn distances<N, D>(x: f32[N, D]) -> _ { argmin(sum(square(expand_dims(x, 1) - x[..64]), 2), 1) }
    fn product<N, D>(x: f32[N, D]) -> _ { relu(matmul(x, transpose(x))) }
    fn doubles<N, D>(x: f64[N, D]) -> _ { matmul(x, transpose(x)) }
    fn sorted<N, D>(x: f32[N, D]) -> _ { sort(x) }
    fn best<N, D>(x: f32[N, D]) -> _ { top_k(x, 4) }
    fn bags<N, D>(x: f32[N, D], ids: i64[N, ?]) -> _ { mean(gather(x, ids), 1) }
    fn segments<N, D>(x: f32[N, D], ids: i64[N]) -> _ { unsorted_segment_sum(x, ids, 16) }
    fn noise<N, D>(x: f32[N, D], rng: &mut Rng) -> _ { x + random_normal(rng, [N, D]) }
}

fn time<R>(name: &str, call: impl Fn() -> R) {
    let once = |_| {
        let start = Instant::now();
        std::hint::black_box(call());
        start.elapsed()
    };
    println!("{name} {}", (0..200).map(once).min().unwrap().as_secs_f64());
}

fn main() {
    let x: Tensor<f32, shape![?, ?]> = Tensor::from_fn([256, 256], |[i, j]| (i ^ j) as f32 / 99.0).unwrap();
    time("map", || map(&x));
    time("activation", || activation(&x));
    time("rows", || rows(&x));
    time("distances", || distances(&x));
    time("product", || product(&x));
    let wide: Tensor<f64, shape![?, ?]> = Tensor::fill([256, 256], 0.5).unwrap();
    let ids: Tensor<i64, shape![?]> = Tensor::from_fn([256], |[i]| i as i64 % 16).unwrap();
    let lists: Tensor<i64, shape![?, ?]> = Tensor::from_fn([256, 8], |[i, j]| (i ^ j) as i64).unwrap();
    time("doubles", || doubles(&wide));
    time("sorted", || sorted(&x));
    time("best", || best(&x));
    time("bags", || bags(&x, &lists));
    time("segments", || segments(&x, &ids));
    time("noise", || noise(&x, &mut shapewise::rand::rng()));
}
"""

UNARY = ["tanh", "sigmoid", "abs", "sin", "relu", "square", "erf", "softplus"]


def program(operations: int) -> str:
    """A function of that many operations. Each five end in a product, and make a kernel of their own."""
    rng, lines = random.Random(0), []
    for step in range(operations // 5):
        f, g, join = rng.choice(UNARY), rng.choice(UNARY), rng.choice("+-*")
        lines.append(f"let h = matmul({g}({f}(h * {1 + step / 1000}) {join} b), w);")
    body = "\n".join(lines)
    signature = "pub fn long<N, D>(h: f32[N, D], w: f32[D, D], b: f32[D]) -> f32[N, D]"
    return f"#![allow(unused)]\nshapewise::graph! {{ {signature} {{\n{body}\nh }} }}\nfn main() {{}}\n"


def cargo(source: str, *arguments: str) -> tuple[float, str]:
    """The processor seconds that cargo takes with this `main.rs`, and what it prints."""
    (CRATE / "src" / "main.rs").write_text(source)
    # A check is timed from scratch. Loops are built as users build them, which in debug is incrementally.
    env = (
        os.environ | {"RAYON_NUM_THREADS": "1"} | ({"CARGO_INCREMENTAL": "0"} if "check" in arguments else {})
    )
    before = os.times()
    done = subprocess.run(
        ["cargo", *arguments, "--quiet"], cwd=CRATE, env=env, check=True, stdout=subprocess.PIPE, text=True
    )
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, done.stdout


def time_checks(lengths: list[int]) -> None:
    cargo(program(0), "check")  # builds the dependencies
    empty, _ = cargo(program(0), "check")
    for length in lengths:
        print(f"cargo check, {length} operations: {cargo(program(length), 'check')[0] - empty:.2f} s more")


def time_loops() -> None:
    debug, release = (cargo(LOOPS, "run", *flags)[1].splitlines() for flags in ([], ["--release"]))
    for slow, fast in zip(debug, release):
        name, seconds = slow.split()
        print(f"debug build, {name}: {float(seconds) / float(fast.split()[1]):.2f}x the release time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["check", "loops"])
    parser.add_argument("--lengths", type=int, nargs="+", default=[1000, 10_000], help="operations")
    parser.add_argument("--opt-level", default=3, help="of the debug build's own crate")
    options = parser.parse_args()
    (CRATE / "src").mkdir(parents=True, exist_ok=True)
    (CRATE / "Cargo.toml").write_text(MANIFEST.format(level=options.opt_level))
    if options.only != "loops":
        time_checks(options.lengths)
    if options.only != "check":
        time_loops()


if __name__ == "__main__":
    main()
