// Made by `shapewise import`, which replaces no file that has changed since. [01e2e560 a6f5c6d7]
shapewise::graph! {
    /// The weights of one of `Model::layers`.
    pub struct Layer {
        pub norm_weight: f32[8],
        pub norm_bias: f32[8],
        pub query_weight: f32[8, 8],
    }

    /// Load it with `Model::from_safetensors`.
    pub struct Model {
        pub words: f32[10, 8],
        pub layers: [Layer; 3],
    }

    impl Model {
        /// Gives the model's outputs, in their order.
        pub fn forward<Batch, Tokens>(
            &self,
            ids: i64[Batch, Tokens],
            bias: f32[Batch, 1, 1, Tokens],
        ) -> f32[Batch, Tokens, 8] {
            let mut hidden = gather(self.words, select(ids < 0, ids + 10, ids));
            for layer in &self.layers {
                let add = layer_norm(hidden, layer.norm_weight, layer.norm_bias, 1e-5f32);
                let reshape_2 = reshape(matmul(add, layer.query_weight), [Batch, Tokens, 2, 4]);
                let transpose_2 = transpose(reshape_2, [0, 2, 1, 3]);
                let transpose_3 = transpose(reshape(add, [Batch, Tokens, 2, 4]), [0, 2, 1, 3]);
                let mat_mul = attention(transpose_2, transpose_3, transpose_3, bias = bias);
                let reshape_3 = reshape(transpose(mat_mul, [0, 2, 1, 3]), [Batch, Tokens, 8]);
                hidden = hidden + gelu(reshape_3);
            }
            hidden
        }
    }
}
