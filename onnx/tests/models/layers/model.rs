// Made by `shapewise import`, which replaces no file that has changed since. [7ad7e9ce e9a709aa]
shapewise::graph! {
    /// Load it with `Model::from_safetensors`.
    pub struct Model {
        pub filters: f32[3, 2, 3, 2],
        pub cube: f32[1, 1, 2, 3, 2],
        pub w: f32[2, 8, 3],
        pub r: f32[2, 8, 2],
        pub b: f32[2, 16],
        pub gw: f32[1, 6, 3],
        pub gr: f32[1, 6, 2],
        pub gb: f32[1, 12],
    }

    impl Model {
        /// Gives the model's outputs, in their order.
        pub fn forward<Height, Width, Steps>(
            &self,
            x: f32[2, 2, Height, Width],
            series: f32[Steps, 2, 3],
            lengths: i32[2],
        ) -> (
            f32[2, 3, ?, ?],
            f32[2, 2, ?, ?],
            f32[2, 2, ?, ?],
            f32[2, 2, ?, ?],
            f32[2, 2, ?, ?],
            f32[2, 1, 2, Height / 2, Width],
            f32[Steps, 2, 2, 2],
            f32[2, 2, 2],
            f32[1, 2, 2],
        ) {
            let n = maximum(((Height + 1) / 2) * 2 + 1 - Height, 0);
            let n_2 = maximum(((Width + 2) / 3) * 3 - 1 - Width, 0);
            let n_3 = (n_2 + 1) / 2;
            let n_4 = n_2 / 2;
            let conv = pad(x, [[0, 0], [0, 0], [((n + 1) / 2), (n / 2)], [n_3, n_4]], 0.0);
            let n_5 = maximum(
                minimum(floor_div(Height - 3 + 1, 2), floor_div(Height - 1, 2)) * 2 - (Height - 3),
                0,
            );
            let n_6 = maximum(
                minimum(floor_div(Width - 3 + 1, 2), floor_div(Width - 1, 2)) * 2 - (Width - 3),
                0,
            );
            let max_pool = pad(x, [[0, 0], [0, 0], [0, n_5], [0, n_6]], f32::NEG_INFINITY);
            let n_7 = floor_div(Height + n_5 - 3, 2) + 1;
            let max_pool_2 = expand_dims(range(n_7) * 2, 1) + expand_dims(range(3) * 1, 0);
            let max_pool_3 = max(gather(max_pool, max_pool_2, 2), axis = 3);
            let n_8 = floor_div(Width + n_6 - 3, 2) + 1;
            let max_pool_4 = expand_dims(range(n_8) * 2, 1) + expand_dims(range(2) * 2, 0);
            let max_pool_5 = max(gather(max_pool_3, max_pool_4, 3), axis = 4);
            let n_9 = 1 + maximum(
                minimum(floor_div(Height + 1 + 1 - 3 + 1, 2), floor_div(Height + 1 - 1, 2)) * 2
                    - (Height + 1 + 1 - 3),
                0,
            );
            let n_10 = 1 + maximum(
                minimum(floor_div(Width + 1 - 3 + 1, 2), floor_div(Width - 1, 2)) * 2
                    - (Width + 1 - 3),
                0,
            );
            let average_pool = pad(x, [[0, 0], [0, 0], [1, n_9], [0, n_10]], 0.0);
            let average_pool_2 = fill([1, 1, Height, Width], 1.0f32);
            let average_pool_3 = pad(average_pool_2, [[0, 0], [0, 0], [1, n_9], [0, n_10]], 0.0);
            let average_pool_4 = avg_pool2d(average_pool_3, size = 3, stride = 2);
            let average_pool_5 = avg_pool2d(average_pool, size = 3, stride = 2) / average_pool_4;
            let n_11 = ((Height as f32) * 0.7f32) as i64;
            let n_12 = ((Width as f32) * 1.5f32) as i64;
            let resize_2 = ((range(n_11) as f32) + 0.5) / 0.7f32 - 0.5;
            let resize_3 = expand_dims(floor(resize_2) as i64, 1) + expand_dims(range(4) + (-1), 0);
            let resize_4 = abs(expand_dims(resize_2, 1) - resize_3 as f32);
            let resize_5 = select(
                resize_4 <= 1.0,
                (((-0.75) + 2.0) * resize_4 - (-0.75) - 3.0) * resize_4 * resize_4 + 1.0,
                select(
                    resize_4 < 2.0,
                    (-0.75) * (((resize_4 - 5.0) * resize_4 + 8.0) * resize_4 - 4.0),
                    0.0,
                ),
            );
            let resize_6 = reshape(resize_5, [1, 1, n_11, 4, 1]);
            let resize_7 = sum(gather(x, clip(resize_3, 0, Height - 1), 2) * resize_6, 3);
            let resize_8 = ((range(n_12) as f32) + 0.5) / 1.5f32 - 0.5;
            let resize_9 = expand_dims(floor(resize_8) as i64, 1) + expand_dims(range(4) + (-1), 0);
            let resize_10 = abs(expand_dims(resize_8, 1) - resize_9 as f32);
            let resize_11 = select(
                resize_10 <= 1.0,
                (((-0.75) + 2.0) * resize_10 - (-0.75) - 3.0) * resize_10 * resize_10 + 1.0,
                select(
                    resize_10 < 2.0,
                    (-0.75) * (((resize_10 - 5.0) * resize_10 + 8.0) * resize_10 - 4.0),
                    0.0,
                ),
            );
            let resize_12 = reshape(resize_11, [1, 1, 1, n_12, 4]);
            let resize_13 = sum(gather(resize_7, clip(resize_9, 0, Width - 1), 3) * resize_12, 4);
            let unsqueeze = expand_dims(x, 1);
            let conv_2 = pad(unsqueeze, [[0, 0], [0, 0], [1, 0], [0, 1], [1, 0]], 0.0);
            let conv_3 = rearrange(conv_2[.., .., ..2], "n c d h w -> (n d) c h w");
            let conv_4 = rearrange(conv_2[.., .., 1..], "n c d h w -> (n d) c h w");
            let conv_5 = conv2d(conv, self.filters, stride = [2, 3]);
            let conv_transpose = conv_transpose2d(conv_5, self.filters, stride = 2);
            let conv_transpose_2 = conv_transpose[.., .., ..(2 * shape(conv_5)[2] + 1 - 1)];
            let conv_transpose_3 = conv_transpose_2[.., .., .., 1..];
            let conv_6 = conv2d(conv_3, self.cube[.., .., 0], stride = [2, 1]);
            let conv_7 = conv2d(conv_4, self.cube[.., .., 1], stride = [2, 1]);
            let conv_8 = rearrange(conv_6 + conv_7, "(n d) c h w -> n c d h w", d = 2);
            let lstm = self.r[0];
            let (lstm_2, lstm_3) = split(self.b[0], 2);
            let lstm_4 = linear(series, self.w[0], lstm_2);
            let (lstm_5, _, lstm_6) = {
                let mut h = broadcast_to(0.0f32, [2, 2]);
                let mut c = broadcast_to(0.0f32, [2, 2]);
                let mut outputs = fill([Steps, 2, 2], 0.0f32);
                for t in 0..Steps {
                    let recurrent = linear(h, lstm, lstm_3);
                    let (input_gate, output_gate, forget_gate, candidate) =
                        split(lstm_4[t] + recurrent, 4, 1);
                    let cell = sigmoid(forget_gate) * c + sigmoid(input_gate) * tanh(candidate);
                    let is_running = expand_dims(t < lengths as i64, 1);
                    (h, c) = (
                        select(is_running, sigmoid(output_gate) * tanh(cell), h),
                        select(is_running, cell, c),
                    );
                    outputs[t] = select(is_running, h, 0.0);
                }
                (outputs, h, c)
            };
            let lstm_7 = self.r[1];
            let (lstm_8, lstm_9) = split(self.b[1], 2);
            let lstm_10 = linear(series, self.w[1], lstm_8);
            let (lstm_11, _, lstm_12) = {
                let mut h_2 = broadcast_to(0.0f32, [2, 2]);
                let mut c_2 = broadcast_to(0.0f32, [2, 2]);
                let mut outputs_2 = fill([Steps, 2, 2], 0.0f32);
                for t_2 in rev(0..Steps) {
                    let recurrent_2 = linear(h_2, lstm_7, lstm_9);
                    let (input_gate_2, output_gate_2, forget_gate_2, candidate_2) =
                        split(lstm_10[t_2] + recurrent_2, 4, 1);
                    let cell_2 =
                        sigmoid(forget_gate_2) * c_2 + sigmoid(input_gate_2) * tanh(candidate_2);
                    let is_running_2 = expand_dims(t_2 < lengths as i64, 1);
                    (h_2, c_2) = (
                        select(is_running_2, sigmoid(output_gate_2) * tanh(cell_2), h_2),
                        select(is_running_2, cell_2, c_2),
                    );
                    outputs_2[t_2] = select(is_running_2, h_2, 0.0);
                }
                (outputs_2, h_2, c_2)
            };
            let lstm_13 = stack([lstm_5, lstm_11], 1);
            let lstm_14 = stack([lstm_6, lstm_12], 0);
            let gru = self.gr[0];
            let (gru_2, gru_3) = split(self.gb[0], 2);
            let gru_4 = linear(series, self.gw[0], gru_2);
            let (_, gru_5) = {
                let mut h_3 = broadcast_to(0.0f32, [2, 2]);
                let mut outputs_3 = fill([Steps, 2, 2], 0.0f32);
                for t_3 in rev(0..Steps) {
                    let recurrent_3 = linear(h_3, gru, gru_3);
                    let (update, reset, candidate_3) = split(gru_4[t_3], 3, 1);
                    let (update_2, reset_2, candidate_4) = split(recurrent_3, 3, 1);
                    let update = sigmoid(update + update_2);
                    h_3 = (1.0 - update)
                        * tanh(candidate_3 + sigmoid(reset + reset_2) * candidate_4)
                        + update * h_3;
                    outputs_3[t_3] = h_3;
                }
                (outputs_3, h_3)
            };
            let gru_6 = stack([gru_5], 0);
            (
                conv_5,
                max_pool_5,
                average_pool_5,
                resize_13,
                conv_transpose_3,
                conv_8,
                lstm_13,
                lstm_14,
                gru_6,
            )
        }
    }
}
