//! Tests on random programs and on damaged ones. `docs/testing.md` says how to run them at length.

mod aggregates;
mod arguments;
mod blanks;
mod compare;
mod differences;
mod draft;
mod gradients;
mod interpret;
mod mutations;
mod programs;
mod templates;

use crate::check::{self, Checked};
use crate::link::Unit;
use compare::{Batch, Counts};
use fastrand::Rng;
use proc_macro2::TokenTree;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// How many programs rustc is given at once.
const BATCH: usize = 125;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// The first compile error of a block, if it has one.
fn refusal(block: &str) -> Option<String> {
    let request = format!("[] shapewise {{ {block} }}").parse().expect("balanced brackets");
    let is_error = |tree: &TokenTree| matches!(tree, TokenTree::Ident(x) if x == "compile_error");
    let mut from_error = crate::compile(request).into_iter().skip_while(|tree| !is_error(tree));
    from_error.nth(2).map(|message| message.to_string())
}

/// `None` if the block has a mistake.
pub(crate) fn checked(block: &str) -> Option<Checked> {
    let (module, _) = crate::parse::parse(block.parse().expect("balanced brackets"), None);
    let checked = check::check(vec![Unit::alone(module)], false);
    let is_sound = checked.program.errors.borrow().is_empty() && checked.is_complete;
    is_sound.then_some(checked)
}

/// Prints the program if `work` panics.
fn in_context<T>(source: &str, work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        eprintln!("on this program:\n{source}\n");
        resume_unwind(panic)
    })
}

/// The two halves share one folder and one run of rustc, so they are one test.
#[test]
fn programs_agree_with_the_interpreter_and_mutants_are_handled() {
    let first = setting("SEED", 0) as u64;
    let (mut accepted, panics) = mutations::compile_mutants(first, setting("MUTANTS", 3000));
    println!("{} mutants were accepted, and {panics} panicked", accepted.len());
    // What an attribute or an import names is for rustc to judge.
    accepted.retain(|block| !block.contains('#') && !block.contains("use "));
    accepted.truncate(setting("COMPILED_MUTANTS", 30));
    let mut batch = Batch::default();
    for (index, block) in accepted.iter().enumerate() {
        batch.add_block(&format!("mutant_{index}"), block);
    }
    let seeds: Vec<_> = (first..).take(setting("PROGRAMS", 24).max(1)).collect();
    for seeds in seeds.chunks(BATCH) {
        for &seed in seeds {
            let rng = &mut Rng::with_seed(seed);
            let program = programs::program(rng, seed);
            in_context(&program.source, || batch.add_program(rng, seed, &program));
        }
        println!("{} programs: {:?}", seeds.len(), batch.counts);
        let Counts {
            refused, failing_after_update, derivatives_checked, derivatives_skipped, ..
        } = batch.counts;
        assert!(std::mem::take(&mut batch).passes(), "see target/random/programs.rs");
        assert_eq!(refused, 0, "valid programs were refused");
        // A few programs alone may well consist of kinks, or never fail.
        if seeds.len() >= 20 {
            assert!(
                derivatives_checked > 2 * derivatives_skipped,
                "too few derivatives are checked"
            );
            assert!(failing_after_update > 0, "no call fails after it assigned to a `&mut`");
        }
    }
    assert_eq!(panics, 0);
}
