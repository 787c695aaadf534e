//! The digits network as a WebAssembly module. `page/digits.js` is the other half of this interface.

#[allow(dead_code, reason = "the page does not train")]
#[path = "../../models/digits.rs"]
mod digits;

use digits::Net;
use shapewise::prelude::*;
use std::cell::RefCell;

/// What `cargo run --release --example train` writes.
const WEIGHTS: &[u8] = include_bytes!("../digits.safetensors");

thread_local! {
    static NET: Net = Net::from_safetensors_bytes(WEIGHTS).expect("the weights are this network's");
    static IMAGES: RefCell<Vec<[[u8; 8]; 8]>> = RefCell::default();
    static SCORES: RefCell<Tensor<f32, shape![?, 10]>> = RefCell::default();
}

/// Makes room for `count` images, and returns where to write their pixels.
#[unsafe(no_mangle)]
pub extern "C" fn images(count: usize) -> *mut u8 {
    IMAGES.with_borrow_mut(|images| {
        images.resize(count, Default::default());
        images.as_mut_ptr().cast()
    })
}

/// Returns where the ten scores of each image are, or null if memory ran out.
#[unsafe(no_mangle)]
pub extern "C" fn classify() -> *const f32 {
    let Ok(scores) = IMAGES.with_borrow(|images| NET.with(|net| net.scores(images))) else {
        return std::ptr::null();
    };
    SCORES.set(scores);
    SCORES.with_borrow(|scores| scores.as_ptr())
}
