//! The result of profiling, and its table.

use super::record::{Key, Tallies, Tally, total};
use std::fmt;
use std::time::Duration;

/// The most characters of a step's operations that the table shows.
const WIDEST_OPERATIONS: usize = 60;

/// Where the time went in some calls of graph functions. It prints as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    rows: Vec<ProfileRow>,
    total: Duration,
    elapsed: Duration,
}

/// One step of a [`Profile`]: some operations that run as one loop.
#[derive(Clone, Debug)]
pub struct ProfileRow {
    key: Key,
    operations: String,
    tally: Tally,
    share: f64,
}

impl Profile {
    pub(super) fn new(tallies: Tallies, elapsed: Duration) -> Self {
        let total = total(&tallies);
        let row = |(key, tally): (Key, Tally)| ProfileRow {
            operations: key
                .within
                .map_or(key.operations.into(), |within| format!("{within}({})", key.operations)),
            key,
            tally,
            share: if total.is_zero() { 0.0 } else { tally.time.div_duration_f64(total) },
        };
        let mut rows: Vec<_> = tallies.into_iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.time()));
        Self { rows, total, elapsed }
    }

    /// The steps, with the slowest first.
    pub fn rows(&self) -> &[ProfileRow] {
        &self.rows
    }

    /// The time of all steps together.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// The time of the whole closure, which includes its Rust code.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

impl ProfileRow {
    /// The source file. For a step inside another crate, it is that of your own call.
    pub fn file(&self) -> &'static str {
        self.key.file
    }

    /// The first of its [`lines`](Self::lines).
    pub fn line(&self) -> u32 {
        self.key.lines.first().copied().unwrap_or(0)
    }

    /// The lines whose operations are fused into it, in ascending order.
    pub fn lines(&self) -> &[u32] {
        &self.key.lines
    }

    /// Its operations, such as `Linear::forward(+) relu`.
    pub fn operations(&self) -> &str {
        &self.operations
    }

    /// Whether it computes any part of a gradient.
    pub fn is_backward(&self) -> bool {
        self.key.is_backward
    }

    /// How often it ran.
    pub fn calls(&self) -> u64 {
        self.tally.calls
    }

    /// The time that passed in all those runs, however many threads shared them.
    pub fn time(&self) -> Duration {
        self.tally.time
    }

    /// Its part of the profile's [`total`](Profile::total), from 0 to 1.
    pub fn share(&self) -> f64 {
        self.share
    }

    fn cells(&self) -> [String; 5] {
        let lines: Vec<_> = self.lines().iter().map(u32::to_string).collect();
        let mut operations =
            format!("{}{}", if self.is_backward() { "backward: " } else { "" }, self.operations);
        if let Some((end, _)) = operations.char_indices().nth(WIDEST_OPERATIONS) {
            operations.replace_range(end.., "..");
        }
        let (place, share) =
            (format!("{}:{}", self.file(), lines.join(",")), format!("{:.1}%", 100.0 * self.share));
        [place, operations, self.calls().to_string(), milliseconds(self.time()), share]
    }
}

fn milliseconds(time: Duration) -> String {
    format!("{:.3} ms", time.as_secs_f64() * 1e3)
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = ["line", "operations", "calls", "time", "share"].map(String::from);
        let rows: Vec<_> =
            [heading].into_iter().chain(self.rows.iter().map(ProfileRow::cells)).collect();
        let [a, b, c, d, e] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for [place, operations, calls, time, share] in &rows {
            writeln!(f, "{place:a$}  {operations:b$}  {calls:>c$}  {time:>d$}  {share:>e$}")?;
        }
        write!(
            f,
            "{} in these steps, of {} in all",
            milliseconds(self.total),
            milliseconds(self.elapsed)
        )
    }
}
