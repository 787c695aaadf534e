// Made by `shapewise import`, which replaces no file that has changed since. [fc113183 9b7377f8]
shapewise::graph! {
    /// Load it with `Model::from_safetensors`.
    pub struct Model {
        pub stem_weight: f32[32, 3, 3, 3],
        pub stem_bias: f32[32],
        pub depthwise_weight: f32[32, 1, 5, 5],
        pub gate_weight: f32[32, 32, 1, 1],
        pub mix_weight: f32[32, 32, 3, 2],
        pub mix_bias: f32[32],
        pub up_weight: f32[32, 8, 2, 2],
        pub up_bias: f32[8],
        pub head_weight: f32[8, 40, 1, 1],
        pub line_weight: f32[32, 32, 4],
        pub dense_weight: f32[32, 32],
    }

    impl Model {
        /// Gives the model's outputs, in their order.
        pub fn forward<N, H, W>(
            &self,
            x: f32[N, 3, H, W],
        ) -> (f32[N, 8, 2 * ((H + 3) / 4), 2 * ((W + 3) / 4)], f32[N, 32]) {
            let conv = pad(x, [[0, 0], [0, 0], [0, 2], [1, 1]], 0.0);
            let relu_2 = relu(conv2d(conv, self.stem_weight, self.stem_bias));
            let max_pool = max_pool2d(relu_2, size = 3, stride = 2, padding = 1);
            let conv_2 = conv2d(max_pool, self.depthwise_weight, padding = 2, groups = 32);
            let reduce_mean = mean(conv_2, axis = [2, 3], keepdims = true);
            let mul = conv_2 * sigmoid(conv2d(reduce_mean, self.gate_weight));
            let conv_3 = pad(mul, [[0, 0], [0, 0], [1, 1], [0, 2]], 0.0);
            let conv_4 = conv2d(conv_3, self.mix_weight, self.mix_bias, dilation = [1, 2]);
            let add = conv_4 + max_pool;
            let conv_5 = conv2d(add, self.gate_weight, stride = 2);
            let n = shape(conv_5)[2];
            let n_2 = shape(conv_5)[3];
            let conv_transpose = conv_transpose2d(conv_5, self.up_weight, self.up_bias, stride = 2);
            let resize_2 = ((range(n * 2) as f32) + 0.5) / 2.0f32 - 0.5;
            let resize_3 = gather(conv_5, clip(ceil(resize_2 - 0.5) as i64, 0, n - 1), 2);
            let resize_4 = ((range(n_2 * 2) as f32) + 0.5) / 2.0f32 - 0.5;
            let resize_5 = gather(resize_3, clip(ceil(resize_4 - 0.5) as i64, 0, n_2 - 1), 3);
            let conv_6 = conv2d(concat([resize_5, conv_transpose], 1), self.head_weight);
            let reduce_max = max(add, axis = [2], initial = f32::NEG_INFINITY);
            let conv_7 = conv1d(reduce_max, self.line_weight, padding = 3);
            let reduce_max_2 = max(conv_7, axis = [2], initial = f32::NEG_INFINITY);
            (conv_6, linear(reduce_max_2, self.dense_weight, self.stem_bias))
        }
    }
}
