//! The image classifier ResNet-18, with the weight names of timm and torchvision.

shapewise::graph! {
    use shapewise::nn::{BatchNorm, Conv2d, Linear};

    struct Block<C> {
        conv1: Conv2d<C, C, 3, 1, 1>,
        bn1: BatchNorm<C>,
        conv2: Conv2d<C, C, 3, 1, 1>,
        bn2: BatchNorm<C>,
    }

    impl<C> Block<C> {
        fn forward<B, H, W>(&self, x: f32[B, C, H, W]) -> f32[B, C, H, W] {
            let y = relu(self.bn1.forward(self.conv1.forward(x)));
            relu(self.bn2.forward(self.conv2.forward(y)) + x)
        }
    }

    /// Halves the image and widens it from `I` channels to `O`.
    struct Stage<I, O> {
        #[key = "0.conv1"]
        conv1: Conv2d<I, O, 3, 2, 1>,
        #[key = "0.bn1"]
        bn1: BatchNorm<O>,
        #[key = "0.conv2"]
        conv2: Conv2d<O, O, 3, 1, 1>,
        #[key = "0.bn2"]
        bn2: BatchNorm<O>,
        #[key = "0.downsample"]
        skip: (Conv2d<I, O, 1, 2, 0>, BatchNorm<O>),
        #[key = "1"]
        block: Block<O>,
    }

    impl<I, O> Stage<I, O> {
        fn forward<B, H, W>(&self, x: f32[B, I, H, W]) -> f32[B, O, (H + 1) / 2, (W + 1) / 2] {
            let skipped = self.skip.1.forward(self.skip.0.forward(x));
            let y = relu(self.bn1.forward(self.conv1.forward(x)));
            self.block.forward(relu(self.bn2.forward(self.conv2.forward(y)) + skipped))
        }
    }

    pub struct ResNet18 {
        conv1: Conv2d<3, 64, 7, 2, 3>,
        bn1: BatchNorm<64>,
        layer1: [Block<64>; 2],
        layer2: Stage<64, 128>,
        layer3: Stage<128, 256>,
        layer4: Stage<256, 512>,
        fc: Linear<512, 1000>,
    }

    impl ResNet18 {
        /// The logits of ImageNet's classes, for standardised images of any size.
        pub fn forward<B, H, W>(&self, images: f32[B, 3, H, W]) -> f32[B, 1000] {
            let x = relu(self.bn1.forward(self.conv1.forward(images)));
            let mut x = max_pool2d(x, 3, stride = 2, padding = 1);
            for block in &self.layer1 {
                x = block.forward(x);
            }
            let x = self.layer4.forward(self.layer3.forward(self.layer2.forward(x)));
            self.fc.forward(mean(x, [2, 3]))
        }
    }
}
