//! `explain!`.

use shapewise::prelude::*;

mod inner {
    #[rustfmt::skip]
    shapewise::graph! {
        pub struct Table<V> { pub rows: f32[V, 8] }

        impl<V> Table<V> {
            pub fn look_up(&self, ids: i64[?], weights: f32[?]) -> _ {
                let (distinct, _) = unique(ids);
                let found = gather(self.rows, distinct);
                sum(exp(found) * 2.0, 1) + weights
            }
        }
    }
}

// The tests quote the numbers of these lines.
#[rustfmt::skip]
graph! {
    fn proved(a: f32[2, 3], b: f32[3]) -> _ { if sum(b) < 0.0 { a } else { a + b } }

    struct Log { rows: f32[?, 3] }

    impl Log {
        fn first(&self) -> f32[3] { self.rows[0] }
    }

    fn refined<N>(a: f64[N, N], mut x: f64[N, 1], counts: i64[N]) -> _ {
        let half = x * 0.5;
        while sum(x) > 1.0 {
            x = solve(cholesky(a), x - half);
        }
        repeat(x, 6 / counts)
    }
}

/// The lines under a heading, with single spaces.
fn section(text: &str, heading: &str) -> Vec<String> {
    let lines = text.lines().skip_while(|line| !line.starts_with(heading)).skip(1);
    lines
        .take_while(|line| !line.is_empty())
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn it_lists_values_checks_steps_and_memory() {
    let text = explain!(inner::Table::look_up);
    let has = |heading: &str, line: &str| {
        section(text, heading).iter().any(|found| found.starts_with(line))
    };
    assert!(
        has("Values", "argument self.rows f32[V, 8]")
            && has("Values", "line 12 unique i64[?3], i64[?1]")
    );
    assert!(has(
        "Checks",
        "line 14 + needs axis 0 of `sum(..)` to equal axis 0 of `weights`, which depends on ?3 and ?2"
    ));
    assert!(has("Checks", "line 13 gather needs ids below V"));
    assert!(has("Steps", "line 12 routine: unique") && has("Steps", "line 14 kernel: "));
    assert!(has("Temporary memory", "max(8 * ?1 + 8 * ?3, "));
    assert!(has("Sizes known", "?3 depends on the data, through `unique`"));
}

#[test]
fn what_is_proved_and_small_needs_only_checks_on_entry_and_no_memory() {
    let text = explain!(proved);
    assert_eq!(
        section(text, "Checks"),
        [
            "line 23 proved needs `a` to be f32[2, 3], if Rust passes a `Dyn`",
            "line 23 proved needs `b` to be f32[3], if Rust passes a `Dyn`"
        ]
    );
    assert_eq!(section(text, "Temporary"), ["0"]);
}

#[test]
fn a_field_has_one_name_for_its_size_and_a_bound_shows_both_sides() {
    let text = explain!(Log::first);
    assert_eq!(section(text, "Sizes known"), ["?1 is axis 0 of `self.rows`"]);
    let bound = "has the index 0, and 0 < ?1 is not proved";
    assert!(section(text, "Checks").iter().any(|line| line.ends_with(bound)), "{text}");
}

#[test]
fn it_lists_the_checks_that_routines_make_and_puts_a_loop_on_its_own_line() {
    let text = explain!(refined);
    let checks = section(text, "Checks");
    for line in [
        "line 34 solve needs a matrix that is not singular, which depends on the data",
        "line 34 cholesky needs a matrix that is positive definite, which depends on the data",
        "line 36 / cannot divide an integer by zero, which depends on the data",
        "line 36 repeat needs counts that are not negative, which depends on the data",
    ] {
        assert!(checks.contains(&line.into()), "{text}");
    }
    assert!(section(text, "Values").contains(&"line 33 loop f64[N, 1]".into()), "{text}");
}

#[test]
fn a_picture_tells_static_from_dynamic_axes() {
    let picture = explain!(inner::Table::look_up, dot);
    assert!(picture.contains("<i>V</i></font>, <font color=\"#0b5cad\"><b>8</b>"), "{picture}");
    assert!(!picture.contains("<i>8</i>") && !picture.contains("</font>]"), "{picture}");
    assert!(explain!(proved, dot).contains("label=\"else\""));
}

graph! {
    fn layers<B, D>(x: f32[B, D], w: f32[D, D]) -> f32 {
        let mut h = cumsum(x, 0);
        h[0] = w[0];
        sum(cumsum(tanh(h), 0)[-1])
    }
}

#[test]
fn what_is_written_in_place_is_marked_and_needs_no_more_memory() {
    let text = explain!(layers);
    let steps = section(text, "Steps");
    let is_in_place =
        |word: &str| steps.iter().any(|s| s.contains(word) && s.ends_with("in place"));
    assert!(is_in_place("update") && is_in_place("tanh") && !is_in_place("cumsum"), "{text}");
    // Only the second `cumsum` holds two matrices at once.
    assert_eq!(section(text, "Temporary"), ["8 * B * D"], "{text}");
}

graph! {
    fn marked<N>(x: f32[N]) -> f32 {
        let mut y = cumsum(x, 0);
        y[0] = 1.0;
        sum(y)
    }
}

#[test]
fn an_update_in_place_counts_its_array_once() {
    assert_eq!(section(explain!(marked), "Temporary"), ["4 * N"]);
}
