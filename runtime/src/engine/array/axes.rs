//! Merging strided axes, and finding the offsets of a range of indices.
//!
//! [`StridedAxis::merged`] is the engine's only rule for when two axes act as one.

use super::layout::Layout;
use crate::engine::MAX_RANK;
use std::mem::MaybeUninit;
use std::ops::Range;

/// An axis that `N` arrays share, with its stride in each.
#[derive(Clone, Copy)]
pub(crate) struct StridedAxis<const N: usize> {
    pub size: usize,
    pub strides: [isize; N],
}

impl<const N: usize> StridedAxis<N> {
    /// This axis and the `inner` one as a single axis, if every array's strides allow that.
    #[inline(always)]
    pub fn merged(self, inner: Self) -> Option<Self> {
        let continues =
            |at: usize| self.strides[at] == inner.strides[at].wrapping_mul(inner.size as isize);
        match inner.size {
            1 => Some(self),
            size => (self.size == 1 || (0..N).all(continues))
                .then_some(Self { size: self.size * size, ..inner }),
        }
    }
}

/// A group of axes of one array, merged where possible, with one row-major index for all of them.
#[derive(Clone, Copy)]
pub(crate) struct Axes {
    /// The number of indices.
    pub len: usize,
    /// The size of the innermost axis.
    pub run: usize,
    /// The stride of the innermost axis.
    pub step: isize,
    /// The other axes, if there are any.
    outer: Option<Layout>,
}

/// Consecutive indices that lie [`Axes::step`] apart in memory.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// How many indices of the range came before.
    pub position: usize,
    pub offset: isize,
    pub len: usize,
}

impl Axes {
    /// No axes, and so one index.
    #[inline(always)]
    pub const fn none() -> Self {
        Self::single(1, 1)
    }

    #[inline(always)]
    pub const fn single(len: usize, step: isize) -> Self {
        Self { len, run: len, step, outer: None }
    }

    /// Appends an axis inside the others.
    #[inline]
    pub fn push(&mut self, size: usize, stride: isize) {
        let last = StridedAxis { size: self.run, strides: [self.step] };
        let new = StridedAxis { size, strides: [stride] };
        let innermost = last.merged(new).unwrap_or_else(|| {
            self.outer.get_or_insert_default().push(self.run, self.step);
            new
        });
        (self.run, self.step) = (innermost.size, innermost.strides[0]);
        self.len *= size;
    }

    /// Whether one stride describes the whole group.
    #[inline]
    pub fn is_single(&self) -> bool {
        self.outer.is_none()
    }

    /// Whether the elements are contiguous.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.is_single() && self.step == 1
    }

    /// Whether at least `len` elements at a time are contiguous.
    #[inline]
    pub fn has_runs_of(&self, len: usize) -> bool {
        self.step == 1 && self.run >= len
    }

    #[inline]
    pub fn offset(&self, index: usize) -> isize {
        match self.outer {
            None => index as isize * self.step,
            Some(_) => self.nested_offset(index),
        }
    }

    #[inline(never)]
    fn nested_offset(&self, index: usize) -> isize {
        self.runs(index..index + 1).next().map_or(0, |run| run.offset)
    }

    /// Cuts `range` wherever the innermost axis starts again.
    #[inline]
    pub fn runs(&self, range: Range<usize>) -> impl Iterator<Item = Run> {
        let (sizes, strides) = match &self.outer {
            Some(outer) => (outer.sizes(), outer.strides()),
            None => (&[][..], &[][..]),
        };
        // The index along each outer axis, the offset that they add up to, and the innermost index.
        let (mut index, mut base, mut inner) = ([0; MAX_RANK], 0, range.start);
        // An axis of size 0 has no run to divide by.
        if inner >= self.run.max(1) {
            let mut rest = inner / self.run;
            inner %= self.run;
            for axis in (0..sizes.len()).rev() {
                (index[axis], rest) = (rest % sizes[axis], rest / sizes[axis]);
                base += index[axis] as isize * strides[axis];
            }
        }
        let (mut position, len) = (0, range.len());
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if position == len {
                    return None;
                }
                let offset = base + inner as isize * self.step;
                let run = Run { position, offset, len: (self.run - inner).min(len - position) };
                (position, inner) = (position + run.len, 0);
                for axis in (0..sizes.len()).rev() {
                    if index[axis] + 1 < sizes[axis] {
                        index[axis] += 1;
                        base += strides[axis];
                        break;
                    }
                    base -= std::mem::take(&mut index[axis]) as isize * strides[axis];
                }
                Some(run)
            },
        )
    }
}

impl FromIterator<(usize, isize)> for Axes {
    /// From sizes and strides, outermost first.
    #[inline]
    fn from_iter<I: IntoIterator<Item = (usize, isize)>>(axes: I) -> Self {
        let mut all = Self::none();
        axes.into_iter().for_each(|(size, stride)| all.push(size, stride));
        all
    }
}

/// The most offsets in a [`Table`], which then takes 2 KiB of the stack.
pub(crate) const TABLE: usize = 256;

/// Room on the stack for the offsets of a range of indices.
pub(crate) struct Table([MaybeUninit<isize>; TABLE]);

impl Table {
    #[inline]
    pub const fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; TABLE])
    }

    pub fn fill(&mut self, axes: &Axes, range: Range<usize>) -> &[isize] {
        let offsets = &mut self.0[..range.len()];
        for run in axes.runs(range) {
            let mut offset = run.offset;
            for slot in &mut offsets[run.position..][..run.len] {
                slot.write(offset);
                offset = offset.wrapping_add(axes.step);
            }
        }
        // SAFETY: the runs cover the range, so every offset has been written.
        unsafe { std::slice::from_raw_parts(offsets.as_ptr().cast(), offsets.len()) }
    }
}

/// Cuts `range` into pieces of `size`, of which the last may be shorter.
#[inline(always)]
pub(crate) fn chunks(mut range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let chunk = range.start..range.end.min(range.start + size);
        range.start = chunk.end;
        (!chunk.is_empty()).then_some(chunk)
    })
}

/// The chunk size that cuts `len` into as few chunks of at most `most` as possible, and evenly.
/// `most` must be a multiple of `unit`. So is the result, unless one chunk holds everything.
#[inline]
pub(crate) fn even_chunk(len: usize, most: usize, unit: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(unit) }
}
