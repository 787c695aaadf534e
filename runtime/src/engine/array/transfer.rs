//! Moving a box of elements between two strided layouts, on one thread.

use super::axes::StridedAxis;
use crate::element::with_type;
use crate::engine::cpu::baseline;
use crate::engine::{DType, MAX_RANK, Math, vectorized};
use arrayvec::ArrayVec;
use fearless_simd::{Simd, SimdBase, u32x4};
use std::ops::AddAssign;

/// Rows of more bytes than this are left to `memcpy`.
const LONG_ROW: usize = 512;

/// Zeros of more bytes than this are left to `memset`, which need not read the lines that it fills.
const LONG_CLEAR: usize = 4096;

/// One axis of a box, with its strides in elements.
#[derive(Clone, Copy)]
struct Span {
    pub size: usize,
    pub from: isize,
    pub to: isize,
}

/// A box under construction.
#[derive(Default)]
pub(crate) struct Spans(ArrayVec<Span, MAX_RANK>);

impl Spans {
    /// Adds an axis outside the others, with its strides in the source and the destination.
    #[inline]
    pub fn wrap(&mut self, size: usize, strides: [isize; 2]) {
        let inner =
            self.0.last().map(|&Span { size, from, to }| StridedAxis { size, strides: [from, to] });
        let outer = StridedAxis { size, strides };
        let merged = inner.and_then(|inner| outer.merged(inner)).inspect(|_| _ = self.0.pop());
        let StridedAxis { size, strides: [from, to] } = merged.unwrap_or(outer);
        self.0.extend((size != 1).then_some(Span { size, from, to }));
    }
}

/// What to do with each element.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    width: usize,
    plane: unsafe fn(*const u8, *mut u8, Span, Span),
}

impl Transfer {
    /// Overwrites the destination.
    #[inline]
    pub fn copy(dtype: DType) -> Self {
        let plane = match dtype.width() {
            1 => copy_plane::<u8>,
            2 => copy_plane::<u16>,
            4 => copy_words,
            _ => copy_plane::<u64>,
        };
        Self { width: dtype.width(), plane }
    }

    /// Adds to the destination, which holds floats.
    pub fn add(dtype: DType) -> Self {
        Self { width: dtype.width(), plane: with_type!(dtype, float T => add_plane::<T>) }
    }

    /// # Safety
    /// The box must not be empty. It must be readable at `from`, and exclusive at `to`, where it
    /// must not overlap itself, and must be initialised if this adds.
    pub unsafe fn run(self, from: *const u8, to: *mut u8, spans: &mut Spans) {
        let spans = &mut spans.0;
        while spans.len() < 2 {
            spans.push(Span { size: 1, from: 1, to: 1 });
        }
        // The plane holds the destination's dense axis, and the source's if that is another.
        if let Some(dense) = spans.iter().position(|span| span.to == 1 && span.size > 1) {
            spans.swap(0, dense);
        }
        if let Some(dense) = spans.iter().position(|span| span.from == 1 && span.size > 1)
            && dense > 1
            && spans[0].from.abs() > 2
        {
            spans.swap(1, dense);
        }
        // SAFETY: the same box, in another order.
        unsafe { self.planes(from, to, spans) }
    }

    unsafe fn planes(self, from: *const u8, to: *mut u8, spans: &[Span]) {
        // SAFETY: each part is within the box that the caller vouches for.
        unsafe {
            match *spans {
                [cols, rows] => (self.plane)(from, to, rows, cols),
                [ref inner @ .., outer] => (0..outer.size as isize).for_each(|at| {
                    let bytes = at * self.width as isize;
                    self.planes(from.offset(bytes * outer.from), to.offset(bytes * outer.to), inner)
                }),
                [] => unreachable!("a box has two axes"),
            }
        }
    }
}

/// Two axes of a box. Every method needs what [`Transfer::run`] does.
#[derive(Clone, Copy)]
struct Plane<T> {
    from: *const T,
    to: *mut T,
    rows: Span,
    cols: Span,
}

unsafe fn copy_plane<T: Copy>(from: *const u8, to: *mut u8, rows: Span, cols: Span) {
    // SAFETY: the caller vouches for the plane.
    unsafe { Plane::<T> { from: from.cast(), to: to.cast(), rows, cols }.copy() }
}

/// The commonest width is worth compiling for each CPU.
unsafe fn copy_words(from: *const u8, to: *mut u8, rows: Span, cols: Span) {
    let plane = Plane::<u32> { from: from.cast(), to: to.cast(), rows, cols };
    // SAFETY: the caller vouches for the plane.
    unsafe {
        if (rows.from, cols.to) == (1, 1) && cols.from.abs() > 1 && rows.size.min(cols.size) >= 4 {
            plane.transpose(baseline());
        } else {
            vectorized(
                #[inline(always)]
                |_: Math| plane.copy(),
            );
        }
    }
}

unsafe fn add_plane<T: Copy + AddAssign>(from: *const u8, to: *mut u8, rows: Span, cols: Span) {
    let plane = Plane::<T> { from: from.cast(), to: to.cast(), rows, cols };
    // SAFETY: the caller vouches for the plane, whose destination is initialised.
    unsafe {
        match (cols.from, cols.to) {
            (1, 1) => plane.each(1, 1, |value, to| *to += value),
            (0, 1) => plane.each(0, 1, |value, to| *to += value),
            _ => plane.lengthwise(|value, to| *to += value),
        }
    }
}

impl<T: Copy> Plane<T> {
    #[inline(always)]
    fn row(self, row: usize) -> (*const T, *mut T) {
        let (from, to) = (row as isize * self.rows.from, row as isize * self.rows.to);
        (self.from.wrapping_offset(from), self.to.wrapping_offset(to))
    }

    #[inline(always)]
    unsafe fn copy(self) {
        let Self { rows, cols, .. } = self;
        let interleaves = rows.from == 1 && rows.to == cols.size as isize && rows.size > 4;
        // SAFETY: each arm moves the plane's elements and no others.
        unsafe {
            let write = |value, to: *mut T| to.write(value);
            match (cols.from, cols.to, cols.size) {
                (1, 1, size) if size * size_of::<T>() > LONG_ROW => (0..rows.size)
                    .map(|row| self.row(row))
                    .for_each(|(from, to)| to.copy_from_nonoverlapping(from, size)),
                (0, 1, size) if size * size_of::<T>() > LONG_CLEAR && self.is_zero() => {
                    (0..rows.size).for_each(|row| self.row(row).1.write_bytes(0, size))
                }
                (_, 1, 2) if interleaves => self.interleave::<2>(),
                (_, 1, 3) if interleaves => self.interleave::<3>(),
                (0 | 1, 1, 32..) => self.in_chunks::<32>(),
                (0 | 1, 1, 16..) => self.by_ends::<16>(),
                (0 | 1, 1, 8..) => self.by_ends::<8>(),
                (0 | 1, 1, 4..) => self.by_ends::<4>(),
                (0 | 1, 1, 2..) => self.by_ends::<2>(),
                (-1, 1, 8..) => self.each(-1, 1, write),
                (2, 1, 8..) => self.each(2, 1, write),
                (3, 1, 8..) => self.each(3, 1, write),
                _ => self.lengthwise(write),
            }
        }
    }

    /// Whether the first element of each row has no bit set.
    unsafe fn is_zero(self) -> bool {
        // SAFETY: the element is in the plane, and is an integer.
        let bytes =
            |row| unsafe { std::slice::from_raw_parts(self.row(row).0.cast(), size_of::<T>()) };
        (0..self.rows.size).all(|row| bytes(row).iter().all(|&byte: &u8| byte == 0))
    }

    /// Takes the columns' strides again, so that they can be constants.
    #[inline(always)]
    unsafe fn each(self, from_step: isize, to_step: isize, put: impl Fn(T, *mut T)) {
        for row in 0..self.rows.size {
            let (from, to) = self.row(row);
            for col in 0..self.cols.size as isize {
                // SAFETY: the element is in the plane.
                unsafe { put(*from.offset(col * from_step), to.offset(col * to_step)) }
            }
        }
    }

    /// One element at a time, avoiding a very short inner loop.
    #[inline(always)]
    unsafe fn lengthwise(mut self, put: impl Fn(T, *mut T)) {
        if self.cols.size < self.rows.size.min(8) {
            std::mem::swap(&mut self.rows, &mut self.cols);
        }
        // SAFETY: the same plane.
        unsafe { self.each(self.cols.from, self.cols.to, put) }
    }

    /// Copies or fills rows of at least `N`. The last chunk overlaps, which spares a remainder.
    #[inline(always)]
    unsafe fn in_chunks<const N: usize>(self) {
        let last = self.cols.size - N;
        for row in 0..self.rows.size {
            let (from, to) = self.row(row);
            let mut col = 0;
            // SAFETY: each chunk is within its row, which is dense unless it repeats one element.
            unsafe {
                if self.cols.from == 0 {
                    let chunk = [*from; N];
                    while col < last {
                        to.add(col).cast::<[T; N]>().write(chunk);
                        col += N;
                    }
                    to.add(last).cast::<[T; N]>().write(chunk);
                } else {
                    while col < last + N {
                        let at = col.min(last);
                        to.add(at).copy_from_nonoverlapping(from.add(at), N);
                        col += N;
                    }
                }
            }
        }
    }

    /// Copies or fills rows of `N` to `2 * N`, as their first and last `N`.
    #[inline(always)]
    unsafe fn by_ends<const N: usize>(self) {
        let last = self.cols.size - N;
        for row in 0..self.rows.size {
            let (from, to) = self.row(row);
            // SAFETY: both ends are within the row, which is dense unless it repeats one element.
            unsafe {
                let read = |at: usize| match self.cols.from {
                    0 => [*from; N],
                    _ => *from.add(at).cast(),
                };
                let (head, tail) = (read(0), read(last));
                to.cast::<[T; N]>().write(head);
                to.add(last).cast::<[T; N]>().write(tail);
            }
        }
    }

    /// Weaves `N` dense columns into dense rows.
    #[inline(always)]
    unsafe fn interleave<const N: usize>(self) {
        for row in 0..self.rows.size {
            for col in 0..N {
                // SAFETY: the element is in the plane.
                unsafe {
                    let from = self.from.offset(col as isize * self.cols.from).add(row);
                    self.to.add(row * N + col).write(*from);
                }
            }
        }
    }
}

impl Plane<u32> {
    /// From dense columns to dense rows, at least four of each, in squares that may overlap.
    #[inline(always)]
    unsafe fn transpose<S: Simd>(self, simd: S) {
        let Self { rows, cols, .. } = self;
        let square = |row: usize, col: usize| {
            let (from, to) = self.row(row);
            // SAFETY: the square is in the plane.
            unsafe {
                let load = |at: usize| {
                    u32x4::load_array(simd, *from.offset((col + at) as isize * cols.from).cast())
                };
                let ((a, b), (c, d)) = (load(0).interleave(load(2)), load(1).interleave(load(3)));
                let ((a, c), (b, d)) = (a.interleave(c), b.interleave(d));
                for (at, line) in [a, c, b, d].into_iter().enumerate() {
                    to.add(col).offset(at as isize * rows.to).cast::<[u32; 4]>().write(*line);
                }
            }
        };
        // Eight source lines at a time fit one set of the cache, whatever their stride.
        for strip in 0..cols.size.div_ceil(8) {
            let (left, right) =
                ((8 * strip).min(cols.size - 4), (8 * strip + 4).min(cols.size - 4));
            for band in 0..rows.size.div_ceil(4) {
                let row = (4 * band).min(rows.size - 4);
                square(row, left);
                square(row, right);
            }
        }
    }
}
