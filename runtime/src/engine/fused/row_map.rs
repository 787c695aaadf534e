//! A generated map, for a kernel that applies it to its own rows while they are in cache.

use super::inputs::StridedPtr;
use super::tile::{Tile, TileArgs, TileKernel};
use crate::engine::DType;

/// A kernel from `f32`s to an `f32`.
pub(crate) struct RowMap {
    kernel: TileKernel,
    inputs: usize,
}

impl RowMap {
    /// Panics unless the kernel maps so many `f32`s to one.
    pub fn new(kernel: fn(&mut Tile<'_>), inputs: usize) -> Self {
        let kernel = TileKernel::of_types(kernel, std::iter::repeat_n(DType::F32, inputs));
        assert_eq!(kernel.signature.output, DType::F32);
        Self { kernel, inputs }
    }

    /// Roughly, the vector instructions for each element.
    pub fn cost(&self) -> usize {
        self.kernel.cost
    }

    /// Whether it reads only the first element of each row of this input.
    pub fn broadcasts(&self, input: usize) -> bool {
        self.kernel.signature.map_broadcast() >> input & 1 == 1
    }

    /// Each of `inputs`, and `out`, is the start of a row and the elements from there to the next.
    ///
    /// # Safety
    /// There must be rows and columns. Each input must be readable for all of them, or for one column
    /// if it is [broadcast](Self::broadcasts). `out` must be exclusive, and overlap no input.
    pub unsafe fn run(
        &self,
        inputs: impl ExactSizeIterator<Item = (*mut f32, usize)>,
        (out, out_row): (*mut f32, usize),
        [rows, cols]: [usize; 2],
    ) {
        assert_eq!(inputs.len(), self.inputs);
        let mut args = TileArgs::new(self.kernel.signature.map_broadcast());
        for (pointer, (start, row)) in args.inputs.iter_mut().zip(inputs) {
            pointer.write(StridedPtr { start: start.cast(), row: row as isize, depth: 0 });
        }
        (args.out, args.out_row, args.rows, args.cols) = (out.cast(), out_row as isize, rows, cols);
        // SAFETY: the types were checked, and the caller vouches for the memory.
        unsafe { self.kernel.run(&args) }
    }
}
