//! Convolutions whose result is `[N, H, W, O]`, which is how the compiler keeps the images that pass
//! between layers. Each pixel is then whole vectors of channels, however small the image.

use super::gradient::Phases;
use super::{ConvMethod, ConvOutput, ConvShape, Convolution, Filters, ForwardConv, Region};
use crate::engine::Axis::Whole;
use crate::engine::array::{MAX_INPUTS, assert_broadcasts, stride_along};
use crate::engine::fused::RowMap;
use crate::engine::{Array, DType, Out, Result, Site, Tile, map};
use arrayvec::ArrayVec;

/// A map that is applied to each block of sums while that is in cache: a bias, an activation, a residual.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    /// Its first input is the sums. All are `f32`s.
    pub kernel: fn(&mut Tile<'_>),
    /// Its other inputs, which broadcast to the result.
    pub operands: &'a [&'a Array<'a>],
}

/// As [`conv2d`](super::conv2d) in `f32`, or if it `is_transposed` as
/// [`conv2d_input_gradient`](super::conv2d_input_gradient), with the channels of `out` last.
/// `x` is `[N, C, H, W]` all the same, with any strides.
pub fn conv2d_channels_last<'o>(
    x: &Array<'_>,
    w: Filters<'_>,
    geometry: Convolution,
    is_transposed: bool,
    epilogue: Option<Epilogue<'_>>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let unsigned @ [images, rows, columns, filters] = out.shape().try_into().expect("four axes");
    let (result, dtypes) = ([images, filters, rows, columns], [x.dtype(), w.dtype(), out.dtype()]);
    assert_eq!(dtypes, [DType::F32; 3]);
    let [input, output] = if is_transposed { [&result, x.shape()] } else { [x.shape(), &result] };
    let shape = ConvShape::checked(dtypes, [input, w.array.shape(), output], geometry);
    let sizes = unsigned.map(|size| size as i64);

    // A pixel that no tap reaches is 0, and no kernel would pass it through the epilogue.
    if shape.is_none_or(|shape| is_transposed && !Phases(&shape).cover_the_input()) {
        if let Some(Epilogue { kernel, operands }) = epilogue {
            let sums = Out::temporary(DType::F32, &sizes, site)?;
            let sums = conv2d_channels_last(x, w, geometry, is_transposed, None, sums, site)?;
            return Ok(map(kernel, &[&[&sums], operands].concat(), out));
        }
        out = out.zeroed();
    }
    let Some(shape) = &shape else { return Ok(out.into_array()) };

    let row_map =
        epilogue.map(|epilogue| RowMap::new(epilogue.kernel, 1 + epilogue.operands.len()));
    let (mut operands, mut copies) = (ArrayVec::<_, MAX_INPUTS>::new(), Vec::new());
    for (at, operand) in epilogue.iter().flat_map(|epilogue| epilogue.operands).enumerate() {
        let is_broadcast = row_map.as_ref().is_some_and(|kernel| kernel.broadcasts(1 + at));
        let in_place = stretched(operand, &unsigned);
        if let Some(region) = in_place.filter(|own| is_broadcast || own.is_channels_last()) {
            operands.push(region);
            continue;
        }
        // An axis that is broadcast stays so, unless it is that of the channels.
        let mut own = [1, 1, 1, sizes[3]];
        (0..3).rev().zip((0..operand.shape().len()).rev().skip(1)).for_each(|(axis, from)| {
            own[axis] = operand.extent(from);
        });
        let copy = operand.stretch(&own).copied(site)?;
        operands.push(stretched(&copy, &unsigned).expect("a copy is row-major"));
        copies.push(copy);
    }
    let data = out.as_uninit::<f32>().as_mut_ptr().cast();
    let region = super::PixelGrid { sizes: [images, rows, columns], pitch: filters };
    let region = region.channels_last(data, filters);
    let output = match &row_map {
        Some(kernel) => ConvOutput::with_epilogue(region, kernel, &operands),
        None => ConvOutput::plain(region),
    };
    // SAFETY: `out` is exclusive, and the operands are alive. The phases are disjoint, and what they
    // leave out has been zeroed.
    unsafe {
        if is_transposed {
            Phases(shape).for_each(x, w, site, |conv, starts| {
                let phase = |region: Region| {
                    let [down, across] =
                        [0, 1].map(|i| (conv.shape.axes[i].output, shape.axes[i].stride));
                    region
                        .stepped(2, starts[0], down.0, down.1)
                        .stepped(3, starts[1], across.0, across.1)
                };
                output.viewed(phase, |output| fill(conv, output))
            })?;
        } else {
            fill(ForwardConv { x, w, shape, site }, output)?;
        }
        Ok(out.assume_filled())
    }
}

/// Shows `[N, H, W, C]` as `[N, C, H, W]`.
const PLANES: [usize; 4] = [0, 3, 1, 2];

/// The kernels work along rows. So filters of one column are made one row, with the images turned too.
///
/// # Safety
/// As for [`ForwardConv::write`].
unsafe fn fill(conv: ForwardConv<'_>, output: ConvOutput<'_>) -> Result<()> {
    let (ForwardConv { x, w, shape, .. }, [down, across]) = (conv, conv.shape.axes);
    let x_is_last = super::job::channels_last::<f32>(x).is_some();
    let write = |conv: ForwardConv<'_>, output: ConvOutput<'_>| {
        // SAFETY: the caller's conditions are the same.
        unsafe { conv.write(ConvMethod::for_channels_last(conv.shape, x_is_last), output) }
    };
    if across.taps > 1 || down.taps == 1 || !(x_is_last || across.input == 1) {
        return write(conv, output);
    }
    let [x, array] = &[x, w.array].map(|array| array.view(&[], &[0, 1, 3, 2].map(Whole)));
    let shape = &ConvShape { axes: [across, down], ..*shape };
    let conv = ForwardConv { x, w: Filters { array, ..w }, shape, ..conv };
    output.viewed(Region::transposed, |output| write(conv, output))
}

/// An operand that broadcasts to `[N, H, W, O]`, as `[N, O, H, W]`. `None` if a stride is negative.
fn stretched(operand: &Array<'_>, sizes: &[usize; 4]) -> Option<Region> {
    assert!(operand.dtype() == DType::F32);
    assert_broadcasts(&[operand], sizes);
    let mut region =
        Region::row_major(operand.data().as_ptr().cast(), PLANES.map(|axis| sizes[axis]));
    for (stride, axis) in region.strides.iter_mut().zip(PLANES) {
        *stride = stride_along(operand.layout(), sizes, axis).try_into().ok()?;
    }
    Some(region)
}
