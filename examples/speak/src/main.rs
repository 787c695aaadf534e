//! Speaks a sentence with a Piper voice, which `build.rs` has imported.
//!
//! `speak OUT.wav [PHONEMES]`, where the phonemes are what `espeak-ng -q --ipa` prints.

mod voice {
    include!(concat!(env!("OUT_DIR"), "/model.rs"));
}

use anyhow::{Context, Result};
use serde_json::Value;
use shapewise::prelude::*;

/// "The compiler checks every shape."
const SENTENCE: &str = "ðə kəmpˈaɪlɚ tʃˈɛks ˈɛvɹi ʃˈeɪp.";

/// Piper marks both ends of a text, and puts a gap after each phoneme.
fn ids(settings: &Value, phonemes: &str) -> Result<Vec<i64>> {
    let words = Vec::from_iter(phonemes.split_whitespace()).join(" ");
    let marked =
        format!("^{words}").chars().flat_map(|phoneme| [phoneme, '_']).collect::<String>() + "$";
    let id = |phoneme: char| {
        let id = settings["phoneme_id_map"][phoneme.to_string()][0].as_i64();
        id.with_context(|| format!("the voice has no phoneme `{phoneme}`"))
    };
    marked.chars().map(id).collect()
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let out = arguments.next().context("usage: speak OUT.wav [PHONEMES]")?;
    let settings = concat!(env!("VOICE"), ".json");
    let settings = std::fs::read(settings).with_context(|| format!("cannot read {settings}"))?;
    let settings: Value = serde_json::from_slice(&settings)?;
    let number = |group: &str, name: &str| {
        settings[group][name]
            .as_f64()
            .with_context(|| format!("the voice's settings lack `{name}`"))
    };

    let ids = ids(&settings, &arguments.next().unwrap_or(SENTENCE.into()))?;
    let length = [ids.len() as i64];
    let ids = Tensor::<i64, shape![1, ?]>::from_vec([1, ids.len()], ids)?;
    let scale = |name| number("inference", name).map(|scale| scale as f32);
    let scales = [scale("noise_scale")?, scale("length_scale")?, scale("noise_w")?];
    let model = voice::Model::from_safetensors(concat!(env!("OUT_DIR"), "/model.safetensors"))?;
    let sound = model.forward(&mut shapewise::rand::rng(), &ids, &length, &scales)?;

    let sample_rate = number("audio", "sample_rate")? as u32;
    let format = hound::WavSpec {
        channels: 1,
        sample_rate,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut file =
        hound::WavWriter::create(&out, format).with_context(|| format!("cannot write {out}"))?;
    sound
        .as_slice()
        .iter()
        .try_for_each(|sample| file.write_sample((sample * f32::from(i16::MAX)) as i16))?;
    file.finalize()?;
    println!(
        "Wrote {:.1} s of speech to {out}.",
        sound.as_slice().len() as f32 / sample_rate as f32
    );
    Ok(())
}
