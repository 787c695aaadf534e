//! The strided copy: moving a block of elements from one layout to another, on one thread.
//!
//! Two axes of the block make a [`Plane`], whose strides choose the loop. The other axes are plain
//! loops around that. The loops for steps, interleaving and transposing each measured at least 1.5
//! times as fast as the general one.

use super::axes::StridedAxis;
use super::interleave::{MOST_COLUMNS, interleave_kernel};
use super::rows::{RowAddresses, copy_rows};
use crate::element::with_type;
use crate::engine::cpu::{array_of, baseline, load, store, transpose_rows, with_simd};
use crate::engine::{DType, MAX_RANK, vectorized};
use arrayvec::ArrayVec;
use fearless_simd::{Simd, SimdBase, u32x4, u32x8};
use std::ops::AddAssign;

/// One axis of a block, with its strides at `FROM` and `TO`, in elements.
type Span = StridedAxis<2>;
const FROM: usize = 0;
const TO: usize = 1;

/// An inner loop of fewer elements than this costs more to set up than to run.
const SHORT_LOOP: usize = 8;

/// The axes of a block, innermost first.
#[derive(Default)]
pub(crate) struct Spans(ArrayVec<Span, MAX_RANK>);

impl Spans {
    /// Adds an axis outside the others, with its strides in the source and the destination.
    #[inline]
    pub fn wrap(&mut self, size: usize, strides: [isize; 2]) {
        let outer = Span { size, strides };
        match self.0.last_mut().and_then(|inner| Some((outer.merged(*inner)?, inner))) {
            Some((merged, inner)) => *inner = merged,
            None => self.0.extend((size != 1).then_some(outer)),
        }
    }
}

/// A strided copy or addition, for one element type.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    width: usize,
    plane: unsafe fn(&Plane),
}

impl Transfer {
    /// Overwrites the destination.
    #[inline]
    pub fn copy(dtype: DType) -> Self {
        Self { width: dtype.width(), plane: super::with_word!(dtype, W => Plane::copy::<W>) }
    }

    /// Adds to the destination, which holds floats.
    pub fn add(dtype: DType) -> Self {
        Self { width: dtype.width(), plane: with_type!(dtype, float T => Plane::add::<T>) }
    }

    /// Moves the block. It reorders `spans`, which then still describe the same block.
    ///
    /// # Safety
    /// The block must not be empty. It must be readable at `from`, and exclusive at `to`, where it
    /// must not overlap itself, and must be initialised if this adds.
    pub unsafe fn run(self, from: *const u8, to: *mut u8, spans: &mut Spans) {
        let spans = &mut spans.0;
        while spans.len() < 2 {
            spans.push(Span { size: 1, strides: [1, 1] });
        }
        // The plane gets the destination's contiguous axis, and the source's if that is another.
        let is_contiguous = |span: &Span, side: usize| span.strides[side] == 1 && span.size > 1;
        if let Some(axis) = spans.iter().position(|span| is_contiguous(span, TO)) {
            spans.swap(0, axis);
        }
        if let Some(axis @ 2..) = spans.iter().position(|span| is_contiguous(span, FROM))
            && spans[0].strides[FROM].abs() > 2
        {
            spans.swap(1, axis);
        }
        // SAFETY: it is the same block, in another order.
        unsafe { self.planes(from, to, spans) }
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn planes(self, from: *const u8, to: *mut u8, spans: &[Span]) {
        // SAFETY: each part is within the block that the caller vouches for.
        unsafe {
            match *spans {
                [cols, rows] => (self.plane)(&Plane { from, to, rows, cols, width: self.width }),
                [ref inner @ .., outer] => (0..outer.size).for_each(|index| {
                    let bytes = outer.strides.map(|stride| stride * (index * self.width) as isize);
                    self.planes(from.offset(bytes[FROM]), to.offset(bytes[TO]), inner)
                }),
                [] => unreachable!("a block has two axes"),
            }
        }
    }
}

/// Two axes of a block.
///
/// # Safety
/// Each `unsafe` method needs the conditions of [`Transfer::run`], and a `T` of `width` bytes.
#[derive(Clone, Copy)]
struct Plane {
    from: *const u8,
    to: *mut u8,
    rows: Span,
    cols: Span,
    width: usize,
}

impl RowAddresses for Plane {
    #[inline(always)]
    fn for_each(&self, _: usize, mut copy: impl FnMut(*const u8, *mut u8)) {
        let Self { mut from, mut to, rows, width, .. } = *self;
        let steps = array_of::<_, 2>(|side| rows.strides[side].wrapping_mul(width as isize));
        for _ in 0..rows.size {
            copy(from, to);
            (from, to) = (from.wrapping_offset(steps[FROM]), to.wrapping_offset(steps[TO]));
        }
    }
}

impl Plane {
    /// # Safety
    /// See [`Plane`].
    unsafe fn copy<T: Copy>(&self) {
        let (&Self { from, to, rows, cols, .. }, width) = (self, size_of::<T>());
        let transposes = rows.strides[FROM] == 1 && cols.strides[TO] == 1;
        let interleaves = transposes && rows.strides[TO] == cols.size as isize;
        let column = |col| from.wrapping_offset(col as isize * cols.strides[FROM] * width as isize);
        // SAFETY: each branch moves the plane's elements and no others.
        unsafe {
            if cols.strides == [1, 1] {
                copy_rows(self, cols.size * width);
            } else if interleaves && let Some(interleave) = interleave_kernel(cols.size, width) {
                let columns: ArrayVec<_, MOST_COLUMNS> = (0..cols.size).map(column).collect();
                interleave(&columns, to, rows.size);
            } else if const { !matches!(size_of::<T>(), 1 | 4) } {
                // Only the widths of `f32` and of pixels are worth compiling for each instruction set.
                self.copy_strided::<T>();
            } else if const { size_of::<T>() == 4 }
                && transposes
                && cols.strides[FROM].abs() > 1
                && rows.size.min(cols.size) >= 4
            {
                match rows.size.min(cols.size) {
                    8.. => with_simd!(|simd, _| self.transpose::<_, u32x8<_>, 8>(simd)),
                    _ => self.transpose::<_, u32x4<_>, 4>(baseline()),
                }
            } else {
                vectorized(
                    #[inline(always)]
                    |_| self.copy_strided::<T>(),
                );
            }
        }
    }

    /// # Safety
    /// See [`Plane`].
    #[inline(always)]
    unsafe fn copy_strided<T: Copy>(self) {
        // SAFETY: each arm moves the plane's elements and no others.
        unsafe {
            let write = |value, to: *mut T| to.write(value);
            match (self.cols.strides, self.cols.size) {
                ([0, 1], 32..) => self.broadcast::<T, 32>(),
                ([0, 1], 8..) => self.broadcast::<T, 8>(),
                ([0, 1], 4..) => self.broadcast::<T, 4>(),
                ([0, 1], 2..) => self.broadcast::<T, 2>(),
                ([-1, 1], SHORT_LOOP..) => self.elementwise([-1, 1], write),
                ([2, 1], SHORT_LOOP..) => self.elementwise([2, 1], write),
                ([3, 1], SHORT_LOOP..) => self.elementwise([3, 1], write),
                ([4, 1], SHORT_LOOP..) => self.elementwise([4, 1], write),
                _ => self.any_strides(write),
            }
        }
    }

    /// # Safety
    /// See [`Plane`].
    unsafe fn add<T: Copy + AddAssign>(&self) {
        // SAFETY: each arm adds the plane's elements to its destination, which is initialised.
        unsafe {
            match self.cols.strides {
                [1, 1] => self.elementwise([1, 1], |value: T, to| *to += value),
                [0, 1] => self.elementwise([0, 1], |value: T, to| *to += value),
                _ => self.any_strides(|value: T, to| *to += value),
            }
        }
    }

    #[inline(always)]
    fn row<T>(self, row: usize) -> (*const T, *mut T) {
        let [from, to] = array_of(|side| row as isize * self.rows.strides[side]);
        (self.from.cast::<T>().wrapping_offset(from), self.to.cast::<T>().wrapping_offset(to))
    }

    /// Takes the columns' strides again, so that they can be constants and the loop can vectorise.
    ///
    /// # Safety
    /// See [`Plane`]. `strides` must be those of the columns.
    #[inline(always)]
    unsafe fn elementwise<T: Copy>(self, strides: [isize; 2], put: impl Fn(T, *mut T)) {
        for row in 0..self.rows.size {
            let (from, to) = self.row::<T>(row);
            for col in 0..self.cols.size as isize {
                // SAFETY: the element is in the plane.
                unsafe { put(*from.offset(col * strides[FROM]), to.offset(col * strides[TO])) }
            }
        }
    }

    /// The general loop. It swaps the axes to avoid a very short inner loop.
    ///
    /// # Safety
    /// See [`Plane`].
    #[inline(always)]
    unsafe fn any_strides<T: Copy>(mut self, put: impl Fn(T, *mut T)) {
        if self.cols.size < self.rows.size.min(SHORT_LOOP) {
            std::mem::swap(&mut self.rows, &mut self.cols);
        }
        // SAFETY: it is the same plane.
        unsafe { self.elementwise(self.cols.strides, put) }
    }

    /// Fills each row with one element, `N` at a time. The last `N` overlap those before.
    ///
    /// # Safety
    /// See [`Plane`].
    #[inline(always)]
    unsafe fn broadcast<T: Copy, const N: usize>(self) {
        assert!(self.cols.strides == [0, 1] && self.cols.size >= N);
        let last = self.cols.size - N;
        for row in 0..self.rows.size {
            let ((from, to), mut col) = (self.row::<T>(row), 0);
            // SAFETY: each chunk is within its row, which is contiguous.
            unsafe {
                let chunk = [*from; N];
                while col < last {
                    to.add(col).cast::<[T; N]>().write(chunk);
                    col += N;
                }
                to.add(last).cast::<[T; N]>().write(chunk);
            }
        }
    }

    /// From contiguous columns to contiguous rows, in squares of `SIDE` vectors that may overlap.
    ///
    /// # Safety
    /// See [`Plane`].
    #[inline(always)]
    unsafe fn transpose<S: Simd, V: SimdBase<S, Element = u32>, const SIDE: usize>(self, simd: S) {
        let Self { rows, cols, width, .. } = self;
        assert!(width == 4 && V::LEN == SIDE && rows.size.min(cols.size) >= SIDE);
        assert!(rows.strides[FROM] == 1 && cols.strides[TO] == 1);
        // So few source columns at a time fit one set of an 8-way cache, whatever their stride.
        for left in (0..cols.size.div_ceil(SIDE)).map(|strip| (SIDE * strip).min(cols.size - SIDE))
        {
            for band in 0..rows.size.div_ceil(SIDE) {
                let (from, to) = self.row::<u32>((SIDE * band).min(rows.size - SIDE));
                // SAFETY: the square is in the plane.
                unsafe {
                    let mut square: [V; SIDE] = array_of(
                        #[inline(always)]
                        |i| load(simd, from.offset((left + i) as isize * cols.strides[FROM])),
                    );
                    transpose_rows(&mut square, SIDE);
                    for (i, &row) in square.iter().enumerate() {
                        store(row, to.add(left).offset(i as isize * rows.strides[TO]));
                    }
                }
            }
        }
    }
}
