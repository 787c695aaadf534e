//! The buffers of the `image` crate, which are tensors of shape `[height, width, channels]`.

use crate::engine::{Array, Error, ErrorKind, Result, Site, borrowed, viewed};
use crate::{Dim, Dyn, Element, Tensor};
use image::{ImageBuffer, Luma, LumaA, Pixel, Rgb, Rgba};
use ndarray::ArrayViewMut;
use std::ops::{Deref, DerefMut};
use typenum::{U1, U2, U3, U4};

/// A pixel whose number of channels has a type.
pub trait KnownPixel: Pixel<Subpixel: Element> {
    type Channels: Dim;
}

/// A size that is the number of channels of one of `image`'s pixels.
#[diagnostic::on_unimplemented(
    message = "the last axis of an image must have a static size from 1 to 4",
    note = "an image is `[height, width, channels]`; `set_shape` makes a `Dyn` size static"
)]
pub trait Channels: Dim {
    type Pixel<T>;
}

macro_rules! pixels {
    ($($pixel:ident $channels:ident),*) => {$(
        impl<T: Element> KnownPixel for $pixel<T> where Self: Pixel<Subpixel = T> {
            type Channels = $channels;
        }

        #[diagnostic::do_not_recommend]
        impl Channels for $channels {
            type Pixel<T> = $pixel<T>;
        }
    )*};
}

pixels!(Luma U1, LumaA U2, Rgb U3, Rgba U4);

fn sizes<P: Pixel, B: Deref<Target = [P::Subpixel]>>(image: &ImageBuffer<P, B>) -> [usize; 3] {
    [image.height() as usize, image.width() as usize, P::CHANNEL_COUNT.into()]
}

/// A buffer may be longer than its image.
fn samples<P: Pixel, B: Deref<Target = [P::Subpixel]>>(
    image: &ImageBuffer<P, B>,
) -> &[P::Subpixel] {
    &image.as_raw()[..sizes(image).iter().product()]
}

borrowed! {
    [P: KnownPixel, B: Deref<Target = [P::Subpixel]>] &ImageBuffer<P, B>
        => P::Subpixel, (Dyn, Dyn, P::Channels), |x, shape| {
        array: Array::from_slice(samples(x), &sizes(x)),
        row_major: shape == sizes(x),
        slice: samples(x),
    }
}

viewed! {
    [P: KnownPixel, B: DerefMut<Target = [P::Subpixel]>] ImageBuffer<P, B>
        => P::Subpixel, (Dyn, Dyn, P::Channels),
        |x| ArrayViewMut::from_shape(sizes(x), x).expect("a buffer holds its image");
}

/// Takes over the image's memory.
impl<T: Element, P: KnownPixel<Subpixel = T>> From<ImageBuffer<P, Vec<T>>>
    for Tensor<T, (Dyn, Dyn, P::Channels)>
{
    fn from(image: ImageBuffer<P, Vec<T>>) -> Self {
        let (sizes, mut samples) = (sizes(&image), image.into_raw());
        samples.truncate(sizes.iter().product());
        Self::from_vec(sizes, samples).expect("a buffer holds its image")
    }
}

impl<T: Element, H: Dim, W: Dim, C: Dim> Tensor<T, (H, W, C)> {
    /// The image with these rows, without a copy. One to four channels make it grey, grey with
    /// alpha, RGB or RGBA.
    ///
    /// # Errors
    /// If its height or width does not fit a `u32`.
    pub fn into_image(self) -> Result<ImageBuffer<C::Pixel<T>, Vec<T>>>
    where
        C: Channels<Pixel<T>: Pixel<Subpixel = T>>,
    {
        let [height, width, _] = self.shape();
        let sides = u32::try_from(width).ok().zip(u32::try_from(height).ok());
        let image =
            sides.and_then(|(width, height)| ImageBuffer::from_raw(width, height, self.into_vec()));
        image.ok_or_else(|| {
            let predicate =
                format!("needs sides that fit a u32, but they are {height} and {width}");
            Error::at(&Site::library("into_image"), ErrorKind::Shape, predicate)
        })
    }
}
