//! Imported ONNX models, against what ONNX Runtime computes. `scripts/onnx_checks/fixtures.py` made both.

#[path = "../../onnx/tests/models/decoder/model.rs"]
mod decoder;
#[path = "../../onnx/tests/models/encoder/model.rs"]
mod encoder;
#[path = "../../onnx/tests/models/fused/model.rs"]
mod fused;
#[path = "../../onnx/tests/models/images/model.rs"]
mod images;
#[path = "../../onnx/tests/models/images/bf16/model.rs"]
mod images_bf16;
#[path = "../../onnx/tests/models/images/q8/model.rs"]
mod images_q8;
#[path = "../../onnx/tests/models/layers/model.rs"]
mod layers;
#[path = "../../onnx/tests/models/rules/model.rs"]
mod rules;

use shapewise::optim::Sgd;
use shapewise::prelude::*;

type Outcome = Result<(), shapewise::Error>;

fn file(model: &str, name: &str) -> String {
    format!("{}/onnx/tests/models/{model}/{name}.safetensors", env!("CARGO_MANIFEST_DIR"))
}

/// Calls a model on each of its stored inputs. Each output has its tolerance, as a share of its
/// largest element.
macro_rules! compare {
    ($model:ident($($input:ident: $element:ident $shape:tt),*) -> $($output:ident $own:tt $tolerance:literal),*) => {{
        type Call = (($(Tensor<$element, shape!$shape>,)*), ($(Tensor<f32, shape!$own>,)*));
        // A narrow form lies in a folder below that of its model.
        let folder = stringify!($model).replace('_', "/");
        let model = $model::Model::from_safetensors(file(&folder, "model"))?;
        let calls = Vec::<Call>::from_safetensors(file(folder.split('/').next().unwrap(), "calls"))?;
        assert!(calls.len() >= 2);
        for (($($input,)*), ($($output,)*)) in calls {
            let expected = [$(($output.shape().to_vec(), $output.to_vec(), $tolerance, stringify!($output))),*];
            #[allow(unused_parens)]
            let ($($output),*) = model.forward($(&$input),*)?;
            for (found, expected) in [$(($output.shape().to_vec(), $output.to_vec())),*].iter().zip(expected) {
                let (shape, values, tolerance, name) = expected;
                let most = tolerance * values.iter().fold(0f32, |most, x| most.max(x.abs()));
                let is_close = found.1.iter().zip(&values).all(|(a, b)| (a - b).abs() <= most);
                assert!(found.0 == shape && is_close, "{name} is {found:?}, not {shape:?} {values:?}");
            }
        }
        Outcome::Ok(())
    }};
}

#[test]
fn a_spelt_out_transformer_comes_back_as_a_loop_over_our_operations() -> Outcome {
    let source = include_str!("../../onnx/tests/models/encoder/model.rs");
    let parts =
        ["layers: [Layer; 3]", "layer_norm(", "attention(", "gelu(", "-> f32[Batch, Tokens, 8]"];
    assert!(parts.iter().all(|part| source.matches(part).count() == 1), "{source}");
    assert!(!source.contains("broadcast_to") && !source.contains(" shape("));
    compare!(encoder(ids: i64[?, ?], bias: f32[?, ?, ?, ?]) -> hidden[?, ?, ?] 1e-5)
}

#[test]
fn onnx_keeps_its_own_rules_and_control_flow() -> Outcome {
    compare!(rules(x: f32[?, ?], y: f32[?, ?], k: i64[?]) -> total[?, ?] 0.0, cut[?, ?] 0.0, back[?, ?] 0.0,
        summed[?, ?] 1e-5, chosen[?, ?] 0.0, grown[?, ?] 0.0, sums[?] 1e-5, running[?, ?] 0.0,
        leaky[?, ?] 0.0, framed[?, ?] 0.0)
}

#[test]
fn windows_and_recurrent_layers_take_any_size() -> Outcome {
    compare!(layers(x: f32[?, ?, ?, ?], series: f32[?, ?, ?], lengths: i32[?]) -> conv[?, ?, ?, ?] 1e-5,
        peaks[?, ?, ?, ?] 0.0, means[?, ?, ?, ?] 1e-5, cubic[?, ?, ?, ?] 1e-5, spread[?, ?, ?, ?] 1e-5,
        solid[?, ?, ?, ?, ?] 1e-5, lstm[?, ?, ?, ?] 1e-5, cell[?, ?, ?] 1e-5, gru[?, ?, ?] 1e-5)
}

#[test]
fn images_pass_between_convolutions_with_their_channels_last() -> Outcome {
    compare!(images(x: f32[?, ?, ?, ?]) -> planes[?, ?, ?, ?] 1e-5, scores[?, ?] 1e-5)
}

/// Four matrices are narrow, of which two convolutions share one. Each rounds at about 2⁻⁸.
#[test]
fn a_precision_rounds_matmuls_and_convolutions() -> Outcome {
    let bf16 = include_str!("../../onnx/tests/models/images/bf16/model.rs");
    let q8 = include_str!("../../onnx/tests/models/images/q8/model.rs");
    assert_eq!([bf16.matches(": bf16[").count(), q8.matches(": q8[").count()], [4, 4]);
    compare!(images_bf16(x: f32[?, ?, ?, ?]) -> planes[?, ?, ?, ?] 1e-2, scores[?, ?] 1e-2)?;
    compare!(images_q8(x: f32[?, ?, ?, ?]) -> planes[?, ?, ?, ?] 3e-2, scores[?, ?] 3e-2)
}

/// The first three round 64 activations to 8 bits. ONNX Runtime's own `dynamic` is 3% from the exact product.
#[test]
fn quantised_weights_stay_narrow() -> Outcome {
    let source = include_str!("../../onnx/tests/models/fused/model.rs");
    assert!(source.contains(": q8[5, 64]") && source.contains(": q4[5, 64]"));
    compare!(fused(x: f32[?, ?], ids: i32[?, ?], mask: i32[?, ?]) -> dynamic[?, ?] 6e-2, paired[?, ?] 2e-2,
        rounded[?, ?] 2e-2, weight_only[?, ?] 1e-5, exact[?, ?] 1e-5, offset[?, ?] 1e-5, expanded[?, ?] 1e-5,
        encoded[?, ?, ?] 1e-5)
}

#[test]
fn the_fusions_of_language_models_keep_a_past() -> Outcome {
    compare!(decoder(x: f32[?, ?, ?], keys: f32[?, ?, ?, ?], last: i32[?], total: i32[], start: i64[?])
        -> grouped[?, ?, ?] 1e-5, present[?, ?, ?, ?] 1e-5, mixed[?, ?, ?] 1e-5, scores[?, ?, ?] 1e-5,
        dynamic[?, ?, ?] 2e-2, scaled[?, ?, ?] 2e-2)
}

graph! {
    use encoder::Model;

    fn loss_and_gradient(model: &Model) -> (f32, Model) {
        let loss = mean(square(model.forward([[1, -2, 3]], zeros([1, 1, 1, 3]))));
        (loss, grad(loss, model))
    }
}

/// A small step against the gradient lowers the loss by the step times the gradient's squared length.
#[test]
fn an_imported_model_can_be_trained() -> Outcome {
    const RATE: f32 = 1e-4;
    let mut model = encoder::Model::from_safetensors(file("encoder", "model"))?;
    let (before, gradient) = loss_and_gradient(&model)?;
    let squares = |all: &[f32]| all.iter().map(|x| x * x).sum::<f32>();
    let of_layer = |layer: &encoder::Layer| {
        [layer.norm_weight.as_slice(), layer.norm_bias.as_slice(), layer.query_weight.as_slice()]
            .map(squares)
    };
    let parts = Vec::from_iter(
        gradient.layers.iter().flat_map(of_layer).chain([squares(gradient.words.as_slice())]),
    );
    assert!(parts.iter().all(|&part| part > 0.0));
    Sgd::new(&model, RATE.into(), 0.0)?.step(&mut model, &gradient)?;
    let fall = before - loss_and_gradient(&model)?.0;
    assert!((fall / (RATE * parts.iter().sum::<f32>()) - 1.0).abs() < 0.02, "{fall} {parts:?}");
    Ok(())
}
