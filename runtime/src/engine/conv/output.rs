//! Where a convolution's sums go, and the epilogue that they pass through on their way.

use super::{PixelGrid, Region};
use crate::engine::array::MAX_INPUTS;
use crate::engine::cpu::Real;
use crate::engine::fused::RowMap;
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use arrayvec::ArrayVec;

/// A result, or a part of one.
#[derive(Clone, Copy)]
pub(crate) struct ConvOutput<'a, T = f32> {
    pub region: Region<T>,
    epilogue: Option<&'a RowMap>,
    /// The epilogue's inputs after the sums. Each has the sizes of the result.
    operands: &'a [Region<T>],
}

impl<'a, T: Real> ConvOutput<'a, T> {
    pub fn plain(region: Region<T>) -> Self {
        Self { region, epilogue: None, operands: &[] }
    }

    /// Gives `then` the same part or view of the result and of each operand. Channels must stay adjacent.
    #[inline]
    pub fn viewed<R>(
        &self,
        view: impl Fn(Region<T>) -> Region<T>,
        then: impl FnOnce(ConvOutput<'_, T>) -> R,
    ) -> R {
        let mut operands = ArrayVec::<_, MAX_INPUTS>::new();
        self.operands.iter().for_each(|&operand| operands.push(view(operand)));
        then(ConvOutput { region: view(self.region), epilogue: self.epilogue, operands: &operands })
    }

    /// The result, if a kernel may store vectors along its rows.
    pub fn planar(&self) -> Option<Region<T>> {
        (self.epilogue.is_none() && self.region.strides[3] == 1).then_some(self.region)
    }

    /// The result, and the operands that differ from pixel to pixel.
    pub fn images(&self) -> impl Iterator<Item = Region<T>> {
        let operands = self.operands.iter().copied().filter(|operand| operand.strides[3] != 0);
        [self.region].into_iter().chain(operands)
    }

    /// Roughly, the vector instructions that the epilogue takes for each element.
    pub fn cost(&self) -> usize {
        self.epilogue.map_or(0, RowMap::cost)
    }

    /// Fills it from the start of `sums`, which may be larger. To do so again does no harm.
    ///
    /// # Safety
    /// The caller must have it to itself, and that part of `sums` and the operands must be readable.
    pub unsafe fn write(&self, sums: Region<T>, site: &Site) -> Result<()> {
        let out @ Region { sizes: [images, channels, rows, columns], .. } = self.region;
        let mut sums = (0..4).fold(sums, |sums, axis| sums.stepped(axis, 0, out.sizes[axis], 1));
        let Some(epilogue) = self.epilogue else {
            // SAFETY: the caller vouches for both regions.
            unsafe { out.paste(sums) };
            return Ok(());
        };
        let grid = PixelGrid { sizes: [images, rows, columns], pitch: channels };
        let transposes = !sums.is_channels_last();
        let transposed =
            Scratch::<T>::with_capacity(if transposes { grid.len() } else { 0 }, site)?;
        if transposes {
            let planar =
                std::mem::replace(&mut sums, grid.channels_last(transposed.data(), channels));
            // SAFETY: the scratch holds the grid.
            unsafe { sums.paste(planar) };
        }
        let inputs = || {
            (0..1 + self.operands.len())
                .map(|at| if at == 0 { sums } else { self.operands[at - 1] })
        };
        let lacks_gaps = |region: Region<T>| region.strides[2] == columns * region.strides[3];
        let (lines, len) = match inputs().all(lacks_gaps) && lacks_gaps(out) {
            true => (1, rows * columns),
            false => (rows, columns),
        };
        for (image, line) in (0..images).flat_map(|image| (0..lines).map(move |line| (image, line)))
        {
            let pixels =
                |region: Region<T>| (region.pixel(image, line, 0).cast(), region.strides[3]);
            // SAFETY: `with_epilogue` has checked the type, and that the channels lie as the kernel
            // reads them. Each row of the map is a pixel of every region.
            unsafe { epilogue.run(inputs().map(pixels), pixels(out), [len, channels]) };
        }
        Ok(())
    }
}

impl<'a> ConvOutput<'a> {
    /// Panics unless each operand has the result's sizes, and its channels lie as `epilogue` reads them.
    pub fn with_epilogue(region: Region, epilogue: &'a RowMap, operands: &'a [Region]) -> Self {
        let fits = |(at, operand): (usize, &Region)| {
            operand.sizes == region.sizes
                && (epilogue.broadcasts(1 + at) || operand.is_channels_last())
        };
        assert!(region.is_channels_last() && operands.iter().enumerate().all(fits));
        Self { region, epilogue: Some(epilogue), operands }
    }
}
