// Made by `shapewise import`, which replaces no file that has changed since. [1c958709 e43c3824]
shapewise::graph! {
    /// Load it with `Model::from_safetensors`.
    pub struct Model {
        pub stem_weight: f32[32, 3, 3, 3],
        pub stem_bias: f32[32],
        pub depthwise_weight: f32[32, 1, 5, 5],
        #[frozen]
        pub gate_weight_q8: q8[32, 32],
        pub mix_bias: f32[32],
        #[frozen]
        pub mix_weight_q8: q8[32, 192],
        pub up_weight: f32[32, 8, 2, 2],
        pub up_bias: f32[8],
        pub head_weight: f32[8, 40, 1, 1],
        #[frozen]
        pub line_weight_q8: q8[32, 128],
        #[frozen]
        pub dense_weight_q8: q8[32, 32],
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
            let n = shape(max_pool)[2];
            let n_2 = shape(max_pool)[3];
            let conv_2 = conv2d(max_pool, self.depthwise_weight, padding = 2, groups = 32);
            let reduce_mean = mean(conv_2, axis = [2, 3], keepdims = true);
            let conv_3 = linear(transpose(reduce_mean, [0, 2, 3, 1]), self.gate_weight_q8);
            let mul = conv_2 * sigmoid(transpose(conv_3, [0, 3, 1, 2]));
            let conv_4 = pad(mul, [[0, 0], [0, 0], [1, 1], [0, 2]], 0.0);
            let conv_5 = conv_4[.., .., 1..(n + 2 - 1)];
            let conv_6 = conv_4[.., .., 2..];
            let conv_7 = concat([conv_4[.., .., ..(n + 2 - 2)], conv_5, conv_6], 1);
            let conv_8 = conv_7[.., .., .., 2..];
            let conv_9 = concat([conv_7[.., .., .., ..(n_2 + 2 - 2)], conv_8], 1);
            let conv_10 = linear(transpose(conv_9, [0, 2, 3, 1]), self.mix_weight_q8);
            let conv_11 = reshape(self.mix_bias, [1, 32, 1, 1]);
            let add = (transpose(conv_10, [0, 3, 1, 2]) + conv_11) + max_pool;
            let conv_12 = add[.., .., ..;2];
            let n_3 = shape(conv_12)[2];
            let conv_13 = conv_12[.., .., .., ..;2];
            let n_4 = shape(conv_13)[3];
            let conv_14 = linear(transpose(conv_13, [0, 2, 3, 1]), self.gate_weight_q8);
            let conv_15 = transpose(conv_14, [0, 3, 1, 2]);
            let conv_transpose =
                conv_transpose2d(conv_15, self.up_weight, self.up_bias, stride = 2);
            let resize_2 = ((range(n_3 * 2) as f32) + 0.5) / 2.0f32 - 0.5;
            let resize_3 = gather(conv_15, clip(ceil(resize_2 - 0.5) as i64, 0, n_3 - 1), 2);
            let resize_4 = ((range(n_4 * 2) as f32) + 0.5) / 2.0f32 - 0.5;
            let resize_5 = gather(resize_3, clip(ceil(resize_4 - 0.5) as i64, 0, n_4 - 1), 3);
            let conv_16 = conv2d(concat([resize_5, conv_transpose], 1), self.head_weight);
            let reduce_max = max(add, axis = [2], initial = f32::NEG_INFINITY);
            let conv_17 = pad(reduce_max, [[0, 0], [0, 0], [3, 3]], 0.0);
            let conv_18 = conv_17[.., .., ..(n_2 + 6 - 3)];
            let conv_19 = conv_17[.., .., 1..(n_2 + 6 - 2)];
            let conv_20 = conv_17[.., .., 2..(n_2 + 6 - 1)];
            let conv_21 = concat([conv_18, conv_19, conv_20, conv_17[.., .., 3..]], 1);
            let conv_22 = linear(transpose(conv_21, [0, 2, 1]), self.line_weight_q8);
            let conv_23 = transpose(conv_22, [0, 2, 1]);
            let reduce_max_2 = max(conv_23, axis = [2], initial = f32::NEG_INFINITY);
            let gemm = linear(reduce_max_2, self.dense_weight_q8) + self.stem_bias;
            (conv_16, gemm)
        }
    }
}
