//! The matrices of one call, with their results.

use crate::engine::Result;
use crate::engine::threads;
use std::ops::Range;

/// The rows of weights that a thread takes at least. Their results fill a cache line.
pub(super) const PANEL_ROWS: usize = 16;

/// One matrix of weights, and its result.
///
/// The kernels need it to be *valid*: each row has as many readable blocks as a token has, and
/// `result` has room for `rows` floats for each token, which nothing else touches.
#[derive(Clone, Copy)]
pub(super) struct Output {
    pub weights: *const u8,
    /// The bytes from one row to the next.
    pub stride: isize,
    pub rows: usize,
    pub result: *mut f32,
}

// SAFETY: it only describes memory. Reading or writing that memory is `unsafe`.
unsafe impl Sync for Output {}

impl Output {
    /// The last row stands in for any past it.
    #[inline(always)]
    pub fn row(&self, row: usize) -> *const u8 {
        self.weights.wrapping_offset(row.min(self.rows - 1) as isize * self.stride)
    }

    fn panels(&self) -> usize {
        self.rows.div_ceil(PANEL_ROWS)
    }
}

pub(super) fn total_rows(outputs: &[Output]) -> usize {
    outputs.iter().map(|output| output.rows).sum()
}

/// Covers the rows of all `outputs` with calls of `run`, in one job of at most so many tasks. Each
/// range starts a panel.
pub(super) fn share_rows(
    outputs: &[Output],
    most_tasks: usize,
    nanoseconds: usize,
    run: &(dyn Fn(&Output, Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    let all_panels: usize = outputs.iter().map(Output::panels).sum();
    let count = all_panels.min(most_tasks).max(1);
    threads::try_for_ranges(count, nanoseconds, &|tasks| {
        let panels_of = |task: usize| threads::cut(all_panels, 1, count, task);
        let (panels, mut first) = (panels_of(tasks.start).start..panels_of(tasks.end - 1).end, 0);
        for output in outputs {
            let row = |panel: usize| (panel.saturating_sub(first) * PANEL_ROWS).min(output.rows);
            let rows = row(panels.start)..row(panels.end);
            if !rows.is_empty() {
                run(output, rows)?;
            }
            first += output.panels();
        }
        Ok(())
    })
}
