// Parts of the three pretrained networks, each with two axes swapped or one width mistyped.

shapewise::graph! {
    use shapewise::nn::{BatchNorm, Conv2d, Embedding, KvCache, Linear, merge_heads, split_heads};

    const D: usize = 384;

    struct Layer { query: Linear<D, D>, up: Linear<D, 1536>, down: Linear<1563, D> }

    impl Layer {
        fn feed_forward<B, T>(&self, x: f32[B, T, D]) -> f32[B, T, D] {
            let hidden = gelu(self.up.forward(x));
            self.down.forward(hidden) + x
        }

        fn attend<B, T>(&self, x: f32[B, T, D], mask: bool[B, T]) -> f32[B, T, D] {
            let q = split_heads(self.query.forward(x), 12);
            let attended = attention(q, q, q, reshape(mask, [T, 1, 1, B]));
            merge_heads(attended)
        }
    }

    struct Stem { conv1: Conv2d<3, 64, 7, 2, 3>, bn1: BatchNorm<46> }

    impl Stem {
        fn channels_last<B, H, W>(&self, images: f32[B, H, W, 3]) -> _ {
            self.conv1.forward(images)
        }

        fn normalise<B, H, W>(&self, images: f32[B, 3, H, W]) -> _ {
            let x = self.conv1.forward(images);
            relu(self.bn1.forward(x))
        }
    }

    fn remember<B, T>(k: f32[B, T, 768], v: f32[B, T, 768], cache: &mut KvCache<B, 768>) {
        cache.append(k, swap_axes(v, 0, 1));
    }

    fn logits<B>(words: &Embedding<50257, 768>, x: f32[B, 768]) -> f32[B, 50257] {
        matmul(x, words.weight)
    }
}

fn main() {}
