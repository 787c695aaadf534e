//! The pretrained models.

use crate::input;
use candle_core::{D, DType, Device, IndexOp, Result, Tensor};
use candle_nn::kv_cache::KvCache;
use candle_nn::ops::softmax_last_dim;
use candle_nn::{Conv2d, Conv2dConfig, LayerNorm, Linear, VarBuilder};
use worker::{Job, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![minilm, resnet18, gpt2_decode];

const HEADS: usize = 12; // of both transformers
const LAYERS: usize = 6;

fn weights(job: &Job) -> Result<VarBuilder<'static>> {
    let tensors = candle_core::safetensors::load(job.file("model.safetensors"), &Device::Cpu)?;
    Ok(VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu))
}

fn linear(w: &VarBuilder, name: &str) -> Result<Linear> {
    Ok(Linear::new(w.pp(name).get_unchecked("weight")?, w.pp(name).get_unchecked("bias").ok()))
}

fn norm(w: &VarBuilder, name: &str, eps: f64) -> Result<LayerNorm> {
    Ok(LayerNorm::new(w.pp(name).get_unchecked("weight")?, w.pp(name).get_unchecked("bias")?, eps))
}

fn split_heads(x: Tensor) -> Result<Tensor> {
    x.reshape((x.dim(0)?, x.dim(1)?, HEADS, ()))?.transpose(1, 2)?.contiguous()
}

fn attend(q: &Tensor, k: &Tensor, v: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let scores = (q / (q.dim(3)? as f64).sqrt())?.matmul(&k.t()?)?;
    let scores = if let Some(bias) = bias { scores.broadcast_add(bias)? } else { scores };
    softmax_last_dim(&scores)?.matmul(v)?.transpose(1, 2)?.flatten_from(2)
}

struct BertLayer {
    qkv: [Linear; 3],
    out: Linear,
    up: Linear,
    down: Linear,
    norms: [LayerNorm; 2],
}

impl BertLayer {
    fn load(w: VarBuilder) -> Result<Self> {
        let own = |name| linear(&w.pp("attention.self"), name);
        Ok(Self {
            qkv: [own("query")?, own("key")?, own("value")?],
            out: linear(&w, "attention.output.dense")?,
            up: linear(&w, "intermediate.dense")?,
            down: linear(&w, "output.dense")?,
            norms: [
                norm(&w, "attention.output.LayerNorm", 1e-12)?,
                norm(&w, "output.LayerNorm", 1e-12)?,
            ],
        })
    }

    fn forward(&self, x: Tensor, bias: &Tensor) -> Result<Tensor> {
        let [q, k, v] = self.qkv.each_ref().map(|layer| split_heads(x.apply(layer)?));
        let x =
            (attend(&q?, &k?, &v?, Some(bias))?.apply(&self.out)? + x)?.apply(&self.norms[0])?;
        (x.apply(&self.up)?.gelu_erf()?.apply(&self.down)? + x)?.apply(&self.norms[1])
    }
}

fn minilm(job: &Job) -> worker::Result<()> {
    let (w, ids, mask) = (weights(job)?, input::<i64>(job, "ids")?, input::<i64>(job, "mask")?);
    let layers = (0..LAYERS).map(|i| BertLayer::load(w.pp("encoder.layer").pp(i)));
    let layers: Vec<_> = layers.collect::<Result<_>>()?;
    let table = |name| w.get_unchecked(&format!("embeddings.{name}_embeddings.weight"));
    let (words, places) =
        (table("word")?, table("position")?.broadcast_add(&table("token_type")?.i(0)?)?);
    let (first, (batch, seq)) = (norm(&w, "embeddings.LayerNorm", 1e-12)?, ids.dims2()?);
    job.time("default", || {
        let mask = mask.to_dtype(DType::F32)?.unsqueeze(1)?;
        let bias = mask.affine(1e9, -1e9)?.unsqueeze(1)?;
        let x = words.embedding(&ids.flatten_all()?)?.reshape((batch, seq, ()))?;
        let x = x.broadcast_add(&places.i(..seq)?)?.apply(&first)?;
        let x = layers.iter().try_fold(x, |x, layer| layer.forward(x, &bias))?;
        let total = mask.matmul(&x)?.squeeze(1)?;
        total.broadcast_div(&total.sqr()?.sum_keepdim(1)?.sqrt()?)
    })
}

/// A convolution with the batch normalisation after it folded in.
fn folded(w: &VarBuilder, conv: &str, norm: &str, stride: usize) -> Result<Conv2d> {
    let kernel = w.pp(conv).get_unchecked("weight")?;
    let norm = candle_nn::batch_norm(kernel.dim(0)?, 1e-5, w.pp(norm))?;
    let config = Conv2dConfig { stride, padding: kernel.dim(2)? / 2, ..Default::default() };
    Conv2d::new(kernel, None, config).absorb_bn(&norm)
}

fn resnet18(job: &Job) -> worker::Result<()> {
    let (w, x) = (weights(job)?, input::<f32>(job, "x")?);
    let (stem, head) = (folded(&w, "conv1", "bn1", 2)?, linear(&w, "fc")?);
    let mut blocks = Vec::new();
    for (stage, i) in (1..=4).flat_map(|stage| [(stage, 0), (stage, 1)]) {
        let (w, stride) =
            (w.pp(format!("layer{stage}.{i}")), if stage > 1 && i == 0 { 2 } else { 1 });
        let shortcut = (stride == 2).then(|| folded(&w, "downsample.0", "downsample.1", 2));
        blocks.push((
            folded(&w, "conv1", "bn1", stride)?,
            folded(&w, "conv2", "bn2", 1)?,
            shortcut.transpose()?,
        ));
    }
    job.time("default", || {
        // After a ReLU, zeros pad a maximum as well as minus infinity does.
        let padded = x.apply(&stem)?.relu()?.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?;
        let mut x = padded.max_pool2d_with_stride(3, 2)?;
        for (first, second, shortcut) in &blocks {
            x = (x.apply(first)?.relu()?.apply(second)? + x.apply(&shortcut.as_ref())?)?.relu()?;
        }
        x.flatten_from(2)?.mean(2)?.apply(&head)
    })
}

struct Gpt2Layer {
    dense: [Linear; 4],
    norms: [LayerNorm; 2],
}

impl Gpt2Layer {
    fn load(w: VarBuilder) -> Result<Self> {
        let dense = |name| {
            let stored = linear(&w, name)?;
            Result::Ok(Linear::new(stored.weight().t()?.contiguous()?, stored.bias().cloned()))
        };
        Ok(Self {
            dense: [
                dense("attn.c_attn")?,
                dense("attn.c_proj")?,
                dense("mlp.c_fc")?,
                dense("mlp.c_proj")?,
            ],
            norms: [norm(&w, "ln_1", 1e-5)?, norm(&w, "ln_2", 1e-5)?],
        })
    }

    fn forward(&self, x: Tensor, cache: &mut KvCache, bias: Option<&Tensor>) -> Result<Tensor> {
        let [qkv, out, up, down] = &self.dense;
        let parts = x.apply(&self.norms[0])?.apply(qkv)?.chunk(3, 2)?;
        let [q, k, v] = [0, 1, 2].map(|i| split_heads(parts[i].clone()));
        let (k, v) = cache.append(&k?, &v?)?;
        let x = (attend(&q?, &k, &v, bias)?.apply(out)? + x)?;
        x.apply(&self.norms[1])?.apply(up)?.gelu()?.apply(down)? + x
    }
}

fn gpt2_decode(job: &Job) -> worker::Result<()> {
    let (w, prompt) = (weights(job)?.pp("transformer"), input::<i64>(job, "ids")?.squeeze(0)?);
    let layers: Vec<_> =
        (0..LAYERS).map(|i| Gpt2Layer::load(w.pp("h").pp(i))).collect::<Result<_>>()?;
    let (words, places) = (w.get_unchecked("wte.weight")?, w.get_unchecked("wpe.weight")?);
    let (last, length, new_tokens) =
        (norm(&w, "ln_f", 1e-5)?, job.size("prompt")?, job.size("new_tokens")?);
    let causal = Tensor::tril2(length, DType::F32, &Device::Cpu)?.affine(1e9, -1e9)?;
    job.time("default", || {
        let mut caches: Vec<_> =
            (0..LAYERS).map(|_| KvCache::new(2, length + new_tokens)).collect();
        let (mut ids, mut tokens) = (prompt.clone(), Vec::new());
        for step in 0..new_tokens {
            let places = places.narrow(0, caches[0].current_seq_len(), ids.dim(0)?)?;
            let mut x = (words.embedding(&ids)? + places)?.unsqueeze(0)?;
            for (layer, cache) in layers.iter().zip(&mut caches) {
                x = layer.forward(x, cache, (step == 0).then_some(&causal))?;
            }
            ids = x
                .i((.., ids.dim(0)? - 1))?
                .contiguous()?
                .apply(&last)?
                .matmul(&words.t()?)?
                .argmax(D::Minus1)?;
            tokens.push(ids.clone());
        }
        Tensor::cat(&tokens, 0)
    })
}
