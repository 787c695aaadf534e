//! The pretrained models.

use crate::{Dense, floats, integers, tensor};
use anyhow::Ok;
use burn::tensor::activation::{gelu, gelu_approximate, relu};
use burn::tensor::ops::{AttentionModuleOptions, ConvOptions, MaxPoolOptions};
use burn::tensor::{Device, Tensor, module};
use worker::{Array, Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![minilm, resnet18, gpt2_decode];

const HEADS: usize = 12; // of both transformers
const LAYERS: usize = 6;

/// The weights whose names begin with a prefix.
struct Weights<'a>(&'a Job, String);

impl Weights<'_> {
    fn get<const D: usize>(&self, module: &str, name: &str) -> Result<Tensor<D>> {
        let key = format!("{}{module}.{name}", self.1);
        Ok(tensor(Array::read(&self.0.file("model.safetensors"), &key)?, &Device::flex()))
    }

    fn dense(&self, name: &str) -> Result<Dense> {
        Ok(Dense(self.get(name, "weight")?, self.get(name, "bias")?))
    }

    /// From weights that are stored as `[out, in]`.
    fn linear(&self, name: &str) -> Result<Dense> {
        self.dense(name).map(|Dense(w, b)| Dense(w.transpose(), b))
    }

    fn norm(&self, name: &str, eps: f64) -> Result<Norm> {
        Ok(Norm(self.get(name, "weight")?, self.get(name, "bias")?, eps))
    }

    /// A convolution with the batch normalisation after it folded in.
    fn conv(&self, conv: &str, norm: &str, stride: usize) -> Result<Conv> {
        let get = |name| self.get::<1>(norm, name);
        let scale = get("weight")? / get("running_var")?.add_scalar(1e-5).sqrt();
        let bias = get("bias")? - get("running_mean")? * scale.clone();
        let kernel = self.get::<4>(conv, "weight")? * scale.reshape([-1, 1, 1, 1]);
        let options = ConvOptions::new([stride; 2], [kernel.dims()[2] / 2; 2], [1; 2], 1);
        Ok(Conv(kernel, bias, options))
    }
}

struct Norm(Tensor<1>, Tensor<1>, f64);

impl Norm {
    fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        module::layer_norm(x, self.0.clone(), Some(self.1.clone()), self.2)
    }
}

struct Conv(Tensor<4>, Tensor<1>, ConvOptions<2>);

impl Conv {
    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        module::conv2d(x, self.0.clone(), Some(self.1.clone()), self.2.clone())
    }
}

fn split_heads(x: Tensor<3>) -> Tensor<4> {
    let [batch, seq, dim] = x.dims();
    x.reshape([batch, seq, HEADS, dim / HEADS]).swap_dims(1, 2)
}

fn attend([q, k, v]: [Tensor<4>; 3], bias: Option<Tensor<4>>, is_causal: bool) -> Tensor<3> {
    let options = AttentionModuleOptions { is_causal, ..Default::default() };
    module::attention(q, k, v, None, bias, options).swap_dims(1, 2).flatten(2, 3)
}

fn minilm(job: &Job) -> Result<()> {
    let device = Device::flex();
    let (ids, mask) = (integers::<2>(job, "ids", &device)?, integers::<2>(job, "mask", &device)?);
    let mut layers = Vec::new();
    for w in (0..LAYERS).map(|i| Weights(job, format!("encoder.layer.{i}."))) {
        let own = |name| w.linear(&format!("attention.self.{name}"));
        layers.push((
            [own("query")?, own("key")?, own("value")?],
            [
                w.linear("attention.output.dense")?,
                w.linear("intermediate.dense")?,
                w.linear("output.dense")?,
            ],
            [w.norm("attention.output.LayerNorm", 1e-12)?, w.norm("output.LayerNorm", 1e-12)?],
        ));
    }
    let w = Weights(job, "embeddings.".into());
    let table = |name| w.get::<2>(&format!("{name}_embeddings"), "weight");
    let (words, places) =
        (table("word")?, table("position")? + table("token_type")?.narrow(0, 0, 1));
    let (first, [batch, seq]) = (w.norm("LayerNorm", 1e-12)?, ids.dims());
    job.time("default", || {
        let mask = mask.clone().float().unsqueeze_dim::<3>(1);
        let bias = mask.clone().sub_scalar(1.0).mul_scalar(1e9).reshape([batch, 1, 1, seq]);
        let places = places.clone().narrow(0, 0, seq).unsqueeze();
        let mut x = first.forward(module::embedding(words.clone(), ids.clone()) + places);
        for (qkv, [out, up, down], norms) in &layers {
            let qkv = qkv.each_ref().map(|layer| split_heads(layer.forward(x.clone())));
            x = norms[0].forward(out.forward(attend(qkv, Some(bias.clone()), false)) + x);
            x = norms[1].forward(down.forward(gelu(up.forward(x.clone()))) + x);
        }
        let total = mask.matmul(x).squeeze_dim::<2>(1);
        Ok(total.clone() / total.square().sum_dim(1).sqrt())
    })
}

fn resnet18(job: &Job) -> Result<()> {
    let (w, x) = (Weights(job, String::new()), floats(job, "x")?);
    let (stem, head) = (w.conv("conv1", "bn1", 2)?, w.linear("fc")?);
    let mut blocks = Vec::new();
    for (stage, i) in (1..=4).flat_map(|stage| [(stage, 0), (stage, 1)]) {
        let w = Weights(job, format!("layer{stage}.{i}."));
        let stride = if stage > 1 && i == 0 { 2 } else { 1 };
        let shortcut = (stride == 2).then(|| w.conv("downsample.0", "downsample.1", 2));
        blocks.push((
            w.conv("conv1", "bn1", stride)?,
            w.conv("conv2", "bn2", 1)?,
            shortcut.transpose()?,
        ));
    }
    let pool =
        MaxPoolOptions { stride: [2; 2], padding: [(1, 1); 2], ..MaxPoolOptions::new([3; 2]) };
    job.time("default", || {
        let mut x = module::max_pool2d(relu(stem.forward(x.clone())), pool.clone());
        for (first, second, shortcut) in &blocks {
            let y = second.forward(relu(first.forward(x.clone())));
            x = relu(y + if let Some(conv) = shortcut { conv.forward(x) } else { x });
        }
        Ok(head.forward(x.flatten::<3>(2, 3).mean_dim(2).squeeze_dim::<2>(2)))
    })
}

fn gpt2_decode(job: &Job) -> Result<()> {
    let (prompt, new_tokens) =
        (integers::<2>(job, "ids", &Device::flex())?, job.size("new_tokens")?);
    let mut layers = Vec::new();
    for w in (0..LAYERS).map(|i| Weights(job, format!("transformer.h.{i}."))) {
        layers.push((
            [
                w.dense("attn.c_attn")?,
                w.dense("attn.c_proj")?,
                w.dense("mlp.c_fc")?,
                w.dense("mlp.c_proj")?,
            ],
            [w.norm("ln_1", 1e-5)?, w.norm("ln_2", 1e-5)?],
        ));
    }
    let w = Weights(job, "transformer.".into());
    let (words, places, last) =
        (w.get("wte", "weight")?, w.get::<2>("wpe", "weight")?, w.norm("ln_f", 1e-5)?);
    job.time("default", || {
        let mut caches: [[Option<Tensor<4>>; 2]; LAYERS] = Default::default();
        let (mut ids, mut tokens, mut seen) = (prompt.clone(), Vec::new(), 0);
        for step in 0..new_tokens {
            let new = ids.dims()[1];
            let mut x = module::embedding(words.clone(), ids)
                + places.clone().narrow(0, seen, new).unsqueeze();
            for (([qkv, out, up, down], norms), cache) in layers.iter().zip(&mut caches) {
                let parts = qkv.forward(norms[0].forward(x.clone())).chunk(3, 2);
                let mut qkv = [0, 1, 2].map(|i| split_heads(parts[i].clone()));
                for (part, past) in qkv[1..].iter_mut().zip(cache) {
                    *part = Tensor::cat(past.take().into_iter().chain([part.clone()]).collect(), 2);
                    *past = Some(part.clone());
                }
                x = out.forward(attend(qkv, None, step == 0)) + x;
                x = down.forward(gelu_approximate(up.forward(norms[1].forward(x.clone())))) + x;
            }
            let x = last.forward(x.narrow(1, new - 1, 1)).squeeze_dim::<2>(1);
            ids = x.matmul(words.clone().transpose()).argmax(1);
            tokens.push(ids.clone());
            seen += new;
        }
        Ok(Tensor::cat(tokens, 1).squeeze_dim::<1>(0))
    })
}
