// Made by `shapewise import`, which replaces no file that has changed since. [116327df c34a1119]
shapewise::graph! {
    /// Load it with `Model::from_safetensors`.
    pub struct Model {
        pub projections: f32[32, 64],
        pub cos_2: f32[9, 8],
        pub sin_2: f32[9, 8],
        pub biases: f32[96],
        pub steps: f32[3],
        #[frozen]
        pub codes_q8: q8[3, 32],
        #[frozen]
        pub codes_q8_2: q8[3, 32],
    }

    impl Model {
        /// Gives the model's outputs, in their order.
        pub fn forward<Tokens, Past>(
            &self,
            x: f32[1, Tokens, 32],
            keys: f32[1, 1, Past, 16],
            last: i32[1],
            total: i32[],
            start: i64[1],
        ) -> (
            f32[1, Tokens, 32],
            f32[1, 1, Tokens + Past, 16],
            f32[1, Tokens, 32],
            f32[1, Tokens, Tokens],
            f32[1, Tokens, 3],
            f32[1, Tokens, 3],
        ) {
            let group_query_attention_2 = expand_dims(range(Tokens) + Past, 0);
            let rotary_embedding = rearrange(x, "b t (h d) -> b h t d", d = 16);
            let rotary_embedding_2 = expand_dims(range(Tokens) + reshape(start, []), 0);
            let rotary_embedding_3 = rotary_embedding[.., .., .., ..;2];
            let rotary_embedding_4 = rotary_embedding[.., .., .., 1..;2];
            let dynamic_quantize_mat_mul =
                reshape(([201, 31, 124] as u8) as f32 - 128.0, [1, 1, 3]);
            let dynamic_quantize_mat_mul_2 = sum(x, -1, true) * dynamic_quantize_mat_mul;
            let quantize_linear = (128 as u8) as f32;
            let mat_mul_integer_to_float = ((round(x / 0.0125f32) + quantize_linear) as u8) as f32;
            let mat_mul_integer_to_float_2 =
                (mat_mul_integer_to_float - quantize_linear) * 0.0125f32;
            let mat_mul_integer_to_float_3 = sum(mat_mul_integer_to_float_2, -1, true);
            let mat_mul_integer_to_float_4 = mat_mul_integer_to_float_3 * dynamic_quantize_mat_mul;
            let mat_mul = matmul(x, self.projections);
            let group_query_attention = rearrange(mat_mul, "b t (h d) -> b h t d", h = 4);
            let (group_query_attention_3, group_query_attention_4, group_query_attention_5) =
                split(group_query_attention, [2, 1, 1], 1);
            let group_query_attention_6 = {
                let is_whole =
                    all(last as i64 + 1 == (Past + Tokens)) & all(total as i64 == (Past + Tokens));
                require(is_whole, "the past and the new tokens must be all of each text");
                group_query_attention_3
            };
            let group_query_attention_7 =
                expand_dims(gather(self.cos_2, group_query_attention_2), 1);
            let group_query_attention_8 =
                expand_dims(gather(self.sin_2, group_query_attention_2), 1);
            let group_query_attention_9 = group_query_attention_6[.., .., .., ..8];
            let group_query_attention_10 = group_query_attention_6[.., .., .., 8..];
            let group_query_attention_11 = stack(
                [
                    group_query_attention_7 * group_query_attention_9
                        - group_query_attention_8 * group_query_attention_10,
                    group_query_attention_8 * group_query_attention_9
                        + group_query_attention_7 * group_query_attention_10,
                ],
                3,
            );
            let group_query_attention_12 = reshape(group_query_attention_11, [1, 2, Tokens, 16]);
            let group_query_attention_13 = group_query_attention_4[.., .., .., ..8];
            let group_query_attention_14 = group_query_attention_4[.., .., .., 8..];
            let group_query_attention_15 = stack(
                [
                    group_query_attention_7 * group_query_attention_13
                        - group_query_attention_8 * group_query_attention_14,
                    group_query_attention_8 * group_query_attention_13
                        + group_query_attention_7 * group_query_attention_14,
                ],
                3,
            );
            let group_query_attention_16 = reshape(group_query_attention_15, [1, 1, Tokens, 16]);
            let group_query_attention_17 = concat([keys, group_query_attention_16], 2);
            let group_query_attention_18 = concat([keys, group_query_attention_5], 2);
            let group_query_attention_19 = attention(
                group_query_attention_12,
                group_query_attention_17,
                group_query_attention_18,
                causal = true,
                grouped = true,
            );
            let group_query_attention_20 =
                rearrange(group_query_attention_19, "b h t d -> b t (h d)");
            let rotary_embedding_5 = expand_dims(gather(self.cos_2, rotary_embedding_2), 1);
            let rotary_embedding_6 = expand_dims(gather(self.sin_2, rotary_embedding_2), 1);
            let rotary_embedding_7 = stack(
                [
                    rotary_embedding_5 * rotary_embedding_3
                        - rotary_embedding_6 * rotary_embedding_4,
                    rotary_embedding_6 * rotary_embedding_3
                        + rotary_embedding_5 * rotary_embedding_4,
                ],
                4,
            );
            let rotary_embedding_8 = reshape(rotary_embedding_7, [1, 2, Tokens, 16]);
            let rotary_embedding_9 = rearrange(rotary_embedding_8, "b h t d -> b t (h d)");
            let (multi_head_attention, multi_head_attention_2, multi_head_attention_3) =
                split(self.biases, [32, 32, 32]);
            let multi_head_attention_4 = rotary_embedding_9 + multi_head_attention;
            let multi_head_attention_5 = group_query_attention_20 + multi_head_attention_3;
            let multi_head_attention_6 =
                rearrange(multi_head_attention_4, "b t (h d) -> b h t d", h = 4);
            let multi_head_attention_7 =
                rearrange(x + multi_head_attention_2, "b t (h d) -> b h t d", h = 4);
            let multi_head_attention_8 =
                rearrange(multi_head_attention_5, "b t (h d) -> b h t d", h = 4);
            let multi_head_attention_9 = attention(
                multi_head_attention_6,
                multi_head_attention_7,
                multi_head_attention_8,
                causal = true,
            );
            let multi_head_attention_10 = rearrange(multi_head_attention_9, "b h t d -> b t (h d)");
            let fused_mat_mul = matmul(x, swap_axes(rotary_embedding_9, -2, -1)) * 0.5;
            let dynamic_quantize_mat_mul_3 =
                (linear(x, self.codes_q8) - dynamic_quantize_mat_mul_2) * self.steps + self.steps;
            let mat_mul_integer_to_float_5 = (linear(mat_mul_integer_to_float_2, self.codes_q8_2)
                - mat_mul_integer_to_float_4)
                * self.steps;
            (
                group_query_attention_20,
                group_query_attention_17,
                multi_head_attention_10,
                fused_mat_mul,
                dynamic_quantize_mat_mul_3,
                mat_mul_integer_to_float_5,
            )
        }
    }
}
