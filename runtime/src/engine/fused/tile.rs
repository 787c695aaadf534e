//! What passes between a driver and a kernel: a signature one way, and tiles of work the other.

use super::inner::{map_rows, sum_rows};
use super::inputs::Inputs;
use crate::Element;
use crate::engine::array::MAX_INPUTS;
use crate::engine::{Array, DType, Math};
use std::mem::MaybeUninit;

/// The bytes of accumulators that [`Tile::sum`] keeps in registers.
pub(super) const ACCUMULATOR_BYTES: usize = 256;

/// Generated arithmetic. It calls [`Tile::map`] or [`Tile::sum`], the same way each time.
pub type Kernel = fn(&mut Tile<'_>);

/// Where a tile's elements of one input are. Columns are adjacent, and strides count elements.
#[derive(Clone, Copy)]
pub struct Operand {
    pub(super) start: *const u8,
    pub(super) row: isize,
    pub(super) depth: isize,
}

/// An operand for each of a kernel's inputs. Writing the others would slow small calls.
pub(super) type Operands = [MaybeUninit<Operand>; MAX_INPUTS];

/// One tile's worth of work for a kernel.
pub(super) struct Work {
    pub inputs: Operands,
    pub out: *mut u8,
    pub out_row: isize,
    pub rows: usize,
    pub cols: usize,
    /// The number of terms in each sum, or 0 to map.
    pub depth: usize,
    /// The inputs that have one element for all columns: the scalars, and at most one steady mask.
    pub held: u32,
    /// Whether a map may write past the cache. Its rows then start on cache lines.
    pub uncached: bool,
}

impl Work {
    /// Moves the inputs on by so many rows and columns.
    ///
    /// # Safety
    /// Each of `inputs` must have its operand.
    #[inline]
    pub unsafe fn skip_inputs(&mut self, [row, col]: [usize; 2], inputs: &[&Array<'_>]) {
        for (index, (operand, input)) in self.inputs.iter_mut().zip(inputs).enumerate() {
            // SAFETY: the caller vouches for it.
            let Operand { start, row: pitch, .. } = unsafe { operand.assume_init_mut() };
            let skipped =
                row as isize * *pitch + if self.held >> index & 1 == 0 { col as isize } else { 0 };
            *start = start.wrapping_offset(skipped * input.dtype().width() as isize);
        }
    }

    /// The same work from another row and column on. Its extent is the caller's to cut.
    ///
    /// # Safety
    /// Each of `inputs` must have its operand.
    pub unsafe fn starting_at(
        &self,
        [row, col]: [usize; 2],
        inputs: &[&Array<'_>],
        output: DType,
    ) -> Self {
        let mut part = Self { ..*self };
        // SAFETY: the caller's promise is passed on.
        unsafe { part.skip_inputs([row, col], inputs) };
        let skipped = row as isize * self.out_row + col as isize;
        part.out = self.out.wrapping_offset(skipped * output.width() as isize);
        part
    }

    #[inline]
    pub fn new(held: u32) -> Self {
        let (inputs, out) = ([MaybeUninit::uninit(); MAX_INPUTS], std::ptr::null_mut());
        Self { inputs, out, out_row: 0, rows: 0, cols: 0, depth: 0, held, uncached: false }
    }
}

/// What a kernel says of itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signature {
    /// The inputs' types, as [`append_type`] packs them.
    inputs: u64,
    pub output: DType,
    pub sums: bool,
    pub scalars: u32,
    /// Each includes the scalars.
    pub steady: [u32; 2],
}

pub(super) const fn append_type(types: u64, dtype: DType) -> u64 {
    types << 4 | (dtype as u64 + 1)
}

/// A kernel that has been checked against its inputs.
#[derive(Clone, Copy)]
pub(super) struct Described {
    kernel: Kernel,
    pub signature: Signature,
    /// Roughly, vector instructions for each element.
    pub cost: usize,
}

impl Described {
    /// Panics unless the kernel takes such inputs.
    #[inline]
    pub fn new(kernel: Kernel, inputs: &[&Array<'_>]) -> Self {
        let mut tile = Tile { work: None, signature: None, cost: 0 };
        kernel(&mut tile);
        let signature = tile.signature.expect("a kernel uses its tile");
        let types = inputs.iter().fold(0, |types, input| append_type(types, input.dtype()));
        assert!(inputs.len() <= MAX_INPUTS && types == signature.inputs, "a kernel's input types");
        Self { kernel, signature, cost: tile.cost as usize }
    }

    /// Fills the output of `work`.
    ///
    /// # Safety
    /// `work` must not be empty, must describe memory of the signature's types, and its output
    /// must be exclusive. `held` must be one of the signature's masks: a steady one if there is a
    /// depth, and then rows are `ACCUMULATOR_BYTES` of output wide; else the scalars if it `sums`.
    #[inline]
    pub unsafe fn run(&self, work: &Work) {
        let mut tile = Tile { work: Some(work), signature: Some(self.signature), cost: 0 };
        (self.kernel)(&mut tile);
        assert!(tile.work.is_none(), "a kernel uses its tile");
    }
}

/// A piece of a loop, which a [`Kernel`] applies its arithmetic to.
pub struct Tile<'a> {
    /// `None` while the kernel is only asked to describe itself, and once the work is taken.
    work: Option<&'a Work>,
    signature: Option<Signature>,
    cost: u32,
}

impl<'a> Tile<'a> {
    fn begin(&mut self, signature: &Signature, cost: u32) -> Option<&'a Work> {
        assert!(*self.signature.get_or_insert(*signature) == *signature, "a kernel never changes");
        self.cost = cost;
        self.work.take()
    }

    /// Computes `f` of each element. Bit `i` of `SCALARS` says that input `i` is one element, and
    /// of `STEADY` that it is likely to be constant along the last axis. `cost` is roughly the
    /// vector instructions in `f`.
    #[inline(always)]
    pub fn map<const SCALARS: u32, const STEADY: u32, I: Inputs, O: Element>(
        &mut self,
        cost: u32,
        f: impl Fn(Math, I) -> O,
    ) {
        let signature = &const { signature::<I, O>(false, SCALARS, [STEADY, 0]) };
        let Some(work) = self.begin(signature, cost) else { return };
        if const { STEADY & !SCALARS != 0 } && work.held != SCALARS {
            // SAFETY: the work was made for this signature.
            unsafe { map_rows::<SCALARS, STEADY, I, O>(work, f) }
        } else {
            // SAFETY: as above.
            unsafe { map_rows::<SCALARS, 0, I, O>(work, f) }
        }
    }

    /// Sums terms, each of which `f` adds to an accumulator. `STEADY_A` marks the inputs that are
    /// constant along one axis of the result, and `STEADY_B` along another.
    #[inline(always)]
    pub fn sum<
        const SCALARS: u32,
        const STEADY_A: u32,
        const STEADY_B: u32,
        I: Inputs,
        O: Element,
    >(
        &mut self,
        cost: u32,
        f: impl Fn(Math, O, I) -> O,
    ) {
        let signature = &const { signature::<I, O>(true, SCALARS, [STEADY_A, STEADY_B]) };
        let Some(work) = self.begin(signature, cost) else { return };
        // SAFETY: the work was made for this signature.
        unsafe {
            if work.depth == 0 {
                map_rows::<SCALARS, 0, I, O>(
                    work,
                    #[inline(always)]
                    |math, inputs| f(math, O::default(), inputs),
                );
            } else if const { STEADY_A != STEADY_B } && work.held != SCALARS | STEADY_A {
                sum_rows::<SCALARS, STEADY_B, STEADY_A, I, O>(work, f);
            } else {
                sum_rows::<SCALARS, STEADY_A, STEADY_B, I, O>(work, f);
            }
        }
    }
}

const fn signature<I: Inputs, O: Element>(sums: bool, scalars: u32, steady: [u32; 2]) -> Signature {
    let steady = [steady[0] | scalars, steady[1] | scalars];
    Signature { inputs: I::TYPES, output: O::DTYPE, sums, scalars, steady }
}
