//! The inner loops: the only part of a fused loop that is compiled for each kernel.

use super::feed::bits;
use super::inputs::Inputs;
use super::masked::{MASKED, Mask};
use crate::Element;
use crate::engine::{Array, DType, Math, vectorized};
use std::mem::MaybeUninit;

/// The most inputs that a kernel can have.
pub(super) const MAX_INPUTS: usize = shapewise_macros::capacity!(MAX_INPUTS);
/// The bytes of accumulators that [`Tile::sum`] keeps in registers.
pub(super) const ACCUMULATOR_BYTES: usize = 256;
/// How many rows of them it keeps with the widest vectors.
const ROWS_TOGETHER: usize = 3;

/// The elements in one step of LLVM's vector loop. Where there are masks, they do what is left.
const UNROLLED: usize = 4 * MASKED;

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
}

impl Work {
    #[inline]
    pub fn new(held: u32) -> Self {
        let (inputs, out) = ([MaybeUninit::uninit(); MAX_INPUTS], std::ptr::null_mut());
        Self { inputs, out, out_row: 0, rows: 0, cols: 0, depth: 0, held }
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
        let types = inputs.iter().fold(0, |types, input| append_type(types, input.dtype));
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

/// # Safety
/// As for [`Described::run`], with `SCALARS | STEADY` held.
#[inline(always)]
unsafe fn map_rows<const SCALARS: u32, const STEADY: u32, I: Inputs, O: Element>(
    work: &Work,
    f: impl Fn(Math, I) -> O,
) {
    vectorized(
        #[inline(always)]
        move |math| {
            let Work { inputs, out, out_row, rows, cols, .. } = *work;
            // SAFETY: every position is within the work.
            unsafe {
                let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
                let whole = if math.is_widest() { cols / UNROLLED * UNROLLED } else { cols };
                let start = |row: usize| out.cast::<O>().offset(row as isize * out_row);
                for row in 0..if whole > 0 { rows } else { 0 } {
                    let held = I::read(&inputs, [row, 0, 0], SCALARS, scalars);
                    fill_row(
                        std::slice::from_raw_parts_mut(start(row).cast(), whole),
                        #[inline(always)]
                        |col| f(math, I::read(&inputs, [row, 0, col], SCALARS | STEADY, held)),
                    );
                }
                // Going down a strip takes fewer instructions than a short loop in each row.
                let mut at = whole;
                while at < cols {
                    let columns = Mask::first(math, cols - at);
                    for row in 0..rows {
                        let held = I::read(&inputs, [row, 0, 0], SCALARS, scalars);
                        let lanes = I::load(&inputs, [row, 0, at], columns, SCALARS | STEADY);
                        let mut values = [MaybeUninit::uninit(); MASKED];
                        fill_row(
                            &mut values,
                            #[inline(always)]
                            |lane| f(math, I::lane(&lanes, lane, SCALARS | STEADY, held)),
                        );
                        columns.store(&values, start(row).add(at));
                    }
                    at += MASKED;
                }
            }
        },
    );
}

/// A function of its own, since a `&mut` parameter tells LLVM that no input overlaps `out`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn fill_row<O>(out: &mut [MaybeUninit<O>], mut value: impl FnMut(usize) -> O) {
    for col in 0..out.len() {
        out[col] = MaybeUninit::new(value(col));
    }
}

/// # Safety
/// As for [`Described::run`], with `SCALARS | STEADY` held and a 32- or 64-bit output.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn sum_rows<
    const SCALARS: u32,
    const STEADY: u32,
    const SHARED: u32,
    I: Inputs,
    O: Element,
>(
    work: &Work,
    f: impl Fn(Math, O, I) -> O,
) {
    vectorized(
        #[inline(always)]
        move |math| {
            let Work { inputs, out, out_row, rows, depth, .. } = *work;
            let lanes = ACCUMULATOR_BYTES / size_of::<O>();
            // SAFETY: every position is within the work.
            unsafe {
                let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
                // Where a row's sums are few vectors, further rows keep the adders busy. They share
                // the inputs in `SHARED`, so if those differ, each of them is the first again.
                let together = if math.is_widest() { ROWS_TOGETHER } else { 1 };
                let is_shared = |input: usize| inputs[input].assume_init_ref().row == 0;
                let step =
                    usize::from(bits(SHARED & !STEADY & ((1 << I::COUNT) - 1)).all(is_shared));
                let mut first = 0;
                while first < rows {
                    let row = |index: usize| (first + index * step).min(rows - 1);
                    let mut sums = [[O::default(); ACCUMULATOR_BYTES / 4]; ROWS_TOGETHER];
                    for term in 0..depth {
                        let mut held = [scalars; ROWS_TOGETHER];
                        for index in 0..together {
                            held[index] = I::read(&inputs, [row(index), term, 0], SCALARS, scalars);
                        }
                        for lane in 0..lanes {
                            let shared =
                                I::read(&inputs, [first, term, lane], SCALARS | STEADY, held[0]);
                            for index in 0..together {
                                let at = [row(index), term, lane];
                                let own = I::read(&inputs, at, SCALARS | STEADY, held[index]);
                                let values = shared.choose(SHARED & !STEADY, own);
                                sums[index][lane] = f(math, sums[index][lane], values);
                            }
                        }
                    }
                    for index in 0..together {
                        let start = out.cast::<O>().offset(row(index) as isize * out_row);
                        start.copy_from_nonoverlapping(sums[index].as_ptr(), lanes);
                    }
                    first = row(together - 1) + 1;
                }
            }
        },
    );
}
