#[path = "../../onnx/tests/models/encoder/model.rs"]
mod encoder;

use shapewise::prelude::*;

fn main() -> Result<(), shapewise::Error> {
    let model = encoder::Model::from_safetensors("model.safetensors")?;
    // The text has three tokens, but its mask has four.
    model.forward(&[[7i64, 8, 9]], &[[[[0.0f32; 4]]]])?;
    Ok(())
}
