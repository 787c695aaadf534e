use crate::{Outcome, message};
use image::{GrayImage, Rgb, RgbImage, imageops};
use shapewise::prelude::*;

graph! {
    fn mirrored<H, W, C>(image: u8[H, W, C]) -> u8[H, W, C] {
        reverse(image, 1)
    }

    fn invert<H, W>(image: &mut u8[H, W, 3]) {
        image = 255 - image;
    }
}

fn gradient() -> RgbImage {
    RgbImage::from_fn(5, 2, |x, y| Rgb([x as u8, y as u8, 200]))
}

#[test]
fn an_image_is_rows_of_pixels_and_a_result_is_saved() -> Outcome {
    let result: Tensor<u8, shape![?, ?, 3]> = mirrored(&gradient())?;
    assert_eq!((result.shape(), result[[1, 0, 0]], result[[1, 0, 1]]), ([2, 5, 3], 4, 1));
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("mirrored.bmp");
    result.into_image()?.save(&path)?;
    assert_eq!(image::open(path)?.to_rgb8(), imageops::flip_horizontal(&gradient()));

    let (mut ours, mut theirs) = (gradient(), gradient());
    invert(&mut ours)?;
    imageops::invert(&mut theirs);
    assert_eq!(ours, theirs);
    Ok(())
}

#[test]
fn memory_changes_hands_and_spare_samples_are_left_out() -> Outcome {
    let grey = GrayImage::from_raw(2, 1, vec![1, 2, 99]).ok_or("too few samples")?;
    assert_eq!(mirrored(&grey)?, [[[2], [1]]]);
    let memory = grey.as_ptr();
    let tensor = Tensor::from(grey);
    assert_eq!(tensor, [[[1], [2]]]);
    assert_eq!(tensor.into_image()?.as_ptr(), memory);
    let endless = Tensor::<u8, shape![?, ?, 1]>::zeros([1 << 32, 0, 1])?;
    assert!(message(endless.into_image()).contains("sides that fit a u32"));
    Ok(())
}
