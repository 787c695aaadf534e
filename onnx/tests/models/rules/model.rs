// Made by `shapewise import`, which replaces no file that has changed since. [99f4697b 4baa956a]
shapewise::graph! {
    /// Load it with `Model::from_safetensors`.
    pub struct Model {
        pub zeros_2: f32[4],
    }

    impl Model {
        /// Gives the model's outputs, in their order.
        pub fn forward<Rows, Others>(
            &self,
            x: f32[Rows, 4],
            y: f32[Others, 4],
            k: i64[1],
        ) -> (
            f32[?, 4],
            f32[?, 4],
            f32[?, 4],
            f32[?, ?],
            f32[?, 4],
            f32[?, 4],
            f32[?],
            f32[?, 4],
            f32[Rows, 4],
            f32[Rows + 1, 5],
        ) {
            let n = select(Rows == 1, Others, Rows);
            let add = broadcast_to(x, [n, 4]) + broadcast_to(y, [n, 4]);
            let n_2 = maximum(Rows - 2, 0);
            let slice = x[n_2..maximum(minimum(100, Rows), n_2)];
            let slice_2 = ((-2) < 0) as i64;
            let slice_3 = clip(select(k[0] < 0, k[0] + Rows, k[0]), 0, Rows - slice_2);
            let slice_4 = clip(select((-100) < 0, (-100) + Rows, (-100)), -slice_2, Rows - slice_2);
            let n_3 = clip(-floor_div(slice_3 - slice_4, (-2)), 0, Rows);
            let slice_5 = gather(x, slice_3 + range(n_3) * (-2), 0);
            let reduce_sum = select(k < 0, k + 2, k);
            let reduce_sum_2 = if all(reduce_sum == [0]) {
                sum(x, axis = [0], keepdims = true)
            } else if all(reduce_sum == [1]) {
                sum(x, axis = [1], keepdims = true)
            } else {
                panic!("`ReduceSum` cannot take these axes")
            };
            let if_2 = reshape(k < [0], []);
            let if_3 = if if_2 { gather(x, select(k < 0, k + Rows, k)) } else { -y };
            let (_, loop_2, loop_3) = {
                let mut carried = true as bool;
                let mut carried_2: f32[?, 4] = x;
                let mut rows = Vec::new();
                for _ in 0..3 {
                    if !carried {
                        break;
                    }
                    let concat_2 = concat([carried_2, y], 0);
                    rows.push(sum(concat_2, axis = [0, 1]));
                    (carried, carried_2) = (carried, concat_2);
                }
                (carried, carried_2, stack(rows))
            };
            let scan = reverse(x, 0);
            let leaky_relu_2 = leaky_relu(x, 0.25);
            let pad_2 = pad(x[.., 1..], [[1, 0], [0, 2]], mode = "edge");
            let (_, scan_2) = {
                let mut carried_3 = self.zeros_2 as f32;
                let mut rows_2 = Vec::new();
                for pass in 0..Rows {
                    let add_2 = carried_3 + scan[pass];
                    rows_2.push(add_2);
                    carried_3 = add_2;
                }
                (carried_3, stack(rows_2))
            };
            (add, slice, slice_5, reduce_sum_2, if_3, loop_2, loop_3, scan_2, leaky_relu_2, pad_2)
        }
    }
}
