//! The three networks that are trained. Their sizes are all known only at run time.

shapewise::graph! {
    use shapewise::optim::Adam;

    pub struct Dense<I, O> {
        pub w: f32[I, O],
        pub b: f32[O],
    }

    impl<I, O> Dense<I, O> {
        fn forward<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
            matmul(x, self.w) + self.b
        }
    }

    pub struct Perceptron<I, H, O> {
        pub hidden: Dense<I, H>,
        pub out: Dense<H, O>,
    }

    impl<I, H, O> Perceptron<I, H, O> {
        pub fn step<B>(&mut self, adam: &mut Adam<Self>, x: f32[B, I], y: i64[B]) -> f32[] {
            let loss = mean(cross_entropy(self.out.forward(relu(self.hidden.forward(x))), y));
            let grads = grad(loss, self);
            adam.step(&mut self, &grads);
            loss
        }
    }

    pub struct Stage<I, O> {
        pub w: f32[O, I, 3, 3],
        pub b: f32[O],
    }

    pub struct ConvNet<C, F, O> {
        pub first: Stage<3, C>,
        pub second: Stage<C, 2 * C>,
        pub out: Dense<F, O>,
    }

    impl<C, F, O> ConvNet<C, F, O> {
        #[inline]
        pub fn loss<B, H, W>(&self, x: f32[B, 3, H, W], y: i64[B]) -> f32[] {
            let x = max_pool2d(relu(conv2d(x, self.first.w, self.first.b, padding = 1)), 2);
            let x = max_pool2d(relu(conv2d(x, self.second.w, self.second.b, padding = 1)), 2);
            mean(cross_entropy(self.out.forward(reshape(x, [B, F])), y))
        }

        pub fn step<B, H, W>(
            &mut self,
            adam: &mut Adam<Self>,
            x: f32[B, 3, H, W],
            y: i64[B],
        ) -> f32[] {
            let loss = self.loss(x, y);
            let grads = grad(loss, self);
            adam.step(&mut self, &grads);
            loss
        }
    }

    pub struct Norm<D> {
        pub gain: f32[D],
        pub bias: f32[D],
    }

    pub struct Block<D, F> {
        pub heads: usize,
        pub norm1: Norm<D>,
        pub qkv: Dense<D, 3 * D>,
        pub out: Dense<D, D>,
        pub norm2: Norm<D>,
        pub up: Dense<D, F>,
        pub down: Dense<F, D>,
    }

    impl<D, F> Block<D, F> {
        #[inline]
        pub fn loss<B, T>(&self, x: f32[B, T, D], y: f32[B, T, D]) -> f32[] {
            let qkv = self.qkv.forward(layer_norm(x, self.norm1.gain, self.norm1.bias));
            let qkv = reshape(qkv, [B, T, 3, self.heads, -1]);
            let (q, k, v) = unstack(transpose(qkv, [2, 0, 3, 1, 4]));
            let mixed = swap_axes(attention(q, k, v, causal = true), 1, 2);
            let x = x + self.out.forward(reshape(mixed, [B, T, D]));
            let wide = self.up.forward(layer_norm(x, self.norm2.gain, self.norm2.bias));
            mean(square(x + self.down.forward(gelu(wide, approximate = true)) - y))
        }

        pub fn step<B, T>(
            &mut self,
            adam: &mut Adam<Self>,
            x: f32[B, T, D],
            y: f32[B, T, D],
        ) -> f32[] {
            let loss = self.loss(x, y);
            let grads = grad(loss, self);
            adam.step(&mut self, &grads);
            loss
        }
    }
}
