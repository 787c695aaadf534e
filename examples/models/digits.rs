//! A small convolutional network for handwritten digits of 8 by 8 pixels, each from 0 to 16.

shapewise::graph! {
    use shapewise::nn::{Conv2d, Linear};
    use shapewise::optim::AdamW;

    pub struct Net {
        first: Conv2d<1, 16, 3, 1, 1>,
        second: Conv2d<16, 32, 3, 1, 1>,
        out: Linear<512, 10>,
    }

    impl Net {
        pub fn init(rng: &mut Rng) -> Self {
            Self { first: Conv2d::init(rng), second: Conv2d::init(rng), out: Linear::init(rng) }
        }

        fn features<B>(&self, images: u8[B, 8, 8]) -> f32[B, 512] {
            let x = relu(self.first.forward(expand_dims(images as f32 / 16.0, 1)));
            reshape(max_pool2d(relu(self.second.forward(x)), 2), [B, -1])
        }

        /// The forward pass, the backward pass and the update are one compiled program.
        pub fn step<B>(
            &mut self,
            adam: &mut AdamW<Net>,
            rng: &mut Rng,
            images: u8[B, 8, 8],
            labels: u8[B],
        ) -> f32 {
            let logits = self.out.forward(dropout(rng, self.features(images), 0.4));
            let loss = mean(cross_entropy(logits, labels));
            let grads = grad(loss, self);
            adam.step(&mut self, &grads);
            loss
        }

        /// The probability of each digit.
        pub fn scores<B>(&self, images: u8[B, 8, 8]) -> f32[B, 10] {
            softmax(self.out.forward(self.features(images)), 1)
        }

        pub fn count_right<B>(&self, images: u8[B, 8, 8], labels: u8[B]) -> usize {
            sum((argmax(self.scores(images), 1) == labels as i64) as i64)
        }
    }
}
