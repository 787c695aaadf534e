//! Work that follows a matmul or a convolution, done while each block of the result is in cache.

use crate::Element;
use crate::engine::DType;
use std::ops::Range;

/// What a kernel calls with each finished block of its result: a bias, an activation, a residual.
///
/// Every element of the result is handed over exactly once. The calls come from any thread and in
/// any order, and how the result is cut into blocks depends on the number of threads.
pub type Epilogue<'a> = &'a (dyn Fn(OutputBlock<'_>) + Sync);

/// Some finished elements of a result, as runs of consecutive elements.
///
/// A run stays within one row of a matmul's result, or one channel of one image of a convolution's.
pub struct OutputBlock<'a> {
    result: *mut u8,
    dtype: DType,
    runs: &'a mut dyn Iterator<Item = Range<usize>>,
}

impl<'a> OutputBlock<'a> {
    /// The elements at `runs` in the row-major result that starts at `result`.
    ///
    /// # Safety
    /// The runs must not overlap. Their elements must be initialised values of `dtype`, which
    /// nothing else accesses during `'a`.
    pub(crate) unsafe fn new(
        result: *mut u8,
        dtype: DType,
        runs: &'a mut dyn Iterator<Item = Range<usize>>,
    ) -> Self {
        Self { result, dtype, runs }
    }

    /// Each run, after the row-major index of its first element in the whole result.
    ///
    /// Panics unless `T` is the result's element type.
    #[inline]
    pub fn runs<T: Element>(self) -> impl Iterator<Item = (usize, &'a mut [T])> {
        assert!(T::DTYPE == self.dtype, "the epilogue has the result's element type");
        let result = self.result.cast::<T>();
        // SAFETY: `new` was promised initialised elements of this type, each in one run only.
        self.runs.map(move |run| unsafe {
            (run.start, std::slice::from_raw_parts_mut(result.add(run.start), run.len()))
        })
    }
}
