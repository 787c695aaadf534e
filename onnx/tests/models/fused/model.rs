// Made by `shapewise import`, which replaces no file that has changed since. [c7090e19 362eb8f5]
shapewise::graph! {
    /// Load it with `Model::from_safetensors`.
    pub struct Model {
        pub steps: f32[5],
        #[frozen]
        pub unsigned_q8: q8[5, 64],
        #[frozen]
        pub signed_q8: q8[5, 64],
        pub nibbles: u8[5, 2, 16],
        pub scales: f32[10],
        #[frozen]
        pub nibbles_q4: q4[5, 64],
        #[frozen]
        pub signed_q8_2: q8[5, 64],
        #[frozen]
        pub nibbles_q4_2: q4[5, 64],
        #[frozen]
        pub nibbles_q8: q8[5, 64],
        pub words: f32[9, 8],
        pub places: f32[4, 8],
        pub gain: f32[8],
        pub shift: f32[8],
        pub projections: f32[8, 24],
        pub biases: f32[24],
    }

    impl Model {
        /// Gives the model's outputs, in their order.
        pub fn forward<Rows>(
            &self,
            x: f32[Rows, 64],
            ids: i32[Rows, 3],
            mask: i32[Rows, 3],
        ) -> (
            f32[Rows, 5],
            f32[Rows, 5],
            f32[Rows, 5],
            f32[Rows, 5],
            f32[Rows, 5],
            f32[Rows, 5],
            f32[Rows, 5],
            f32[Rows, 3, 8],
        ) {
            let mul = reshape(([30, 86, 193, 237, 2] as u8) as f32 - 128.0, [1, 5]);
            let mul_2 = sum(x, -1, true) * mul;
            let quantize_linear = (128 as u8) as f32;
            let dequantize_linear = ((round(x / 0.0125f32) + quantize_linear) as u8) as f32;
            let dequantize_linear_2 = (dequantize_linear - quantize_linear) * 0.0125f32;
            let mat_mul_n_bits_2 = reshape(
                stack(
                    [([151, 201, 13, 211, 246] as u8) & 15, ([151, 201, 13, 211, 246] as u8) >> 4],
                    -1,
                ),
                [5, -1],
            ) as f32;
            let embed_layer_normalization = sum((mask == 1) as i32, 1);
            let attention_2 = reshape(
                select(
                    expand_dims(range(3), 0) < expand_dims(embed_layer_normalization as i64, 1),
                    0.0f32,
                    (-10000.0),
                ),
                [Rows, 1, 1, 3],
            );
            let mul_3 = (linear(x, self.unsigned_q8) - mul_2) * self.steps;
            let mat_mul = linear(dequantize_linear_2, self.signed_q8) * self.steps;
            let mat_mul_n_bits = linear(x, self.nibbles_q4);
            let mat_mul_2 = matmul(x, transpose(self.signed_q8_2 as f32)) * self.steps;
            let mat_mul_n_bits_3 = matmul(x, transpose(self.nibbles_q4_2 as f32));
            let mat_mul_n_bits_4 = matmul(x, transpose(self.nibbles_q8 as f32));
            let mat_mul_n_bits_5 =
                reshape(stack([self.nibbles & 15, self.nibbles >> 4], -1), [5, -1]) as f32;
            let mat_mul_n_bits_6 = reshape(self.scales, [5, 2, 1]);
            let mat_mul_n_bits_7 = (reshape(mat_mul_n_bits_5, [5, 2, 32])
                - expand_dims(mat_mul_n_bits_2[.., ..2], 2))
                * mat_mul_n_bits_6;
            let mat_mul_n_bits_8 = linear(x, reshape(mat_mul_n_bits_7, [5, -1])[.., ..64]);
            let embed_layer_normalization_2 =
                gather(self.words, ids) + gather(self.places, range(3));
            let embed_layer_normalization_3 =
                layer_norm(embed_layer_normalization_2, self.gain, self.shift, 1e-12);
            let (attention_3, attention_4, attention_5) =
                split(matmul(embed_layer_normalization_3, self.projections) + self.biases, 3, 2);
            let attention_6 = rearrange(attention_3, "b t (h d) -> b h t d", h = 2);
            let attention_7 = rearrange(attention_4, "b t (h d) -> b h t d", h = 2);
            let attention_8 = rearrange(attention_5, "b t (h d) -> b h t d", h = 2);
            let attention_9 = attention(attention_6, attention_7, attention_8, bias = attention_2);
            let bias_gelu = gelu(rearrange(attention_9, "b h t d -> b t (h d)") + self.shift);
            let fast_gelu = gelu(bias_gelu + self.gain, approximate = true);
            let skip_layer_normalization = (fast_gelu + embed_layer_normalization_3) + self.gain;
            let skip_layer_normalization_2 =
                layer_norm(skip_layer_normalization, self.gain, self.shift, 1e-12);
            (
                mul_3,
                mat_mul,
                mat_mul_n_bits,
                mat_mul_2,
                mat_mul_n_bits_3,
                mat_mul_n_bits_4,
                mat_mul_n_bits_8,
                skip_layer_normalization_2,
            )
        }
    }
}
