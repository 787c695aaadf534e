//! Gradients through branches, loops, lists, calls and `grad` itself.

crate::differences::cases! {
    {
        struct Layer<C> { weight: f64[C, C], bias: Option<f64[C]>, uses: i64 }

        fn layers<A, B, C>(x: f64[A, B, C]) -> Vec<Layer<C>> {
            let mut layers: Vec<Layer<C>> = [];
            for a in 0..A {
                let bias = if a % 2 == 0 { Some(x[a, 0]) } else { None };
                layers.push(Layer { weight: matmul(transpose(x[a]), x[a]), bias, uses: a });
            }
            layers
        }

        fn apply<B, C>(layers: &Vec<Layer<C>>, x: f64[B, C]) -> f64[B, C] {
            let mut h = x;
            for layer in layers {
                h = tanh(matmul(h, layer.weight));
                if let Some(bias) = layer.bias { h += bias; }
            }
            h
        }

        fn first_large<A, B, C>(x: f64[A, B, C], y: f64[A, B, C]) -> f64[B, C] {
            let mut h = y[0];
            for a in 0..A {
                h = sin(h + x[a]);
                if x[a, 0, 0] > 0.3 { return h * y[1]; }
            }
            h * h
        }

        fn squares<M: Tree>(tree: &M) -> f64 {
            let mut total = 0.0f64;
            for p in leaves(&tree) { total += sum(square(p as f64)); }
            total
        }

        fn bend<M: Tree>(tree: &mut M) {
            for p in leaves(&mut tree) { p = sin(p); }
        }

        // Each level is six times as long, so the last ones stay calls.
        fn long0<N>(x: f64[N], k: f64) -> f64[N] { x[..][..][..][..][..][..][..][..][..][..][..][..] * k }
        fn long1<N>(x: f64[N], k: f64) -> f64[N] {
            long0(long0(long0(long0(long0(long0(x, 1.0), 1.0), 1.0), 1.0), 1.0), 1.0) * k
        }
        fn long2<N>(x: f64[N], k: f64) -> (f64[?], f64[N], f64) {
            let h = long1(long1(long1(long1(long1(x, 1.0), 1.0), 1.0), 1.0), k);
            (sin(boolean_mask(h, x > -0.5)), cos(h), k)
        }
    }

    branches { if x[0, 0, 0] > 0.0 { x[1..] * y[0] } else if y[0, 0, 0] > 0.0 { x } else { sin(y) } }
    recurrence {
        let mut h = zeros([B, C], f64);
        for a in 0..A { h = tanh(matmul(matmul(h, transpose(y[0])), y[1]) + x[a]); }
        h
    }
    no_passes {
        let (mut a, mut b) = (x, y);
        for _ in 3..A { let old = a; a = b * b; b = old + 1.0; }
        a
    }
    nested_loops {
        let mut total = x[0, 0];
        for a in 0..A {
            for b in 0..B {
                if x[a, b, 0] < -0.5 { continue; }
                if y[a, b, 0] < -0.7 { break; }
                total = sin(total) + x[a][b] * gather(y[a], b);
            }
        }
        total
    }
    while_loop {
        let mut h = x;
        while sum(h * h) > 0.2 { h = sin(h) * y; }
        h
    }
    early_return { first_large(x, y) }
    growing_variable {
        let mut rows: f64[?, C] = x[0];
        for a in 1..A { rows = concat([sin(rows), boolean_mask(y[a], x[a, .., 0] > 0.0) * mean(rows)]); }
        rows
    }
    overwritten_variable {
        let mut last: f64[?, B, C] = y;
        for a in 0..A { last = exp(x[a..]); }
        last
    }
    filled_buffer {
        let mut states = x;
        for a in 1..A { states[a] = tanh(states[a - 1] * states[a] + y[a]); }
        states
    }
    list_of_layers { apply(&layers(x), y[0]) }
    changed_list {
        let mut rows: Vec<f64[B, C]> = [for a in 0..A { x[a] * y[a] }];
        for a in 1..A { rows[a] = sin(rows[a - 1]) * rows[a]; }
        rows.push(rows[0] * rows[1]);
        let mut total = rows[A];
        for b in 0..B { total += rows[A - 1][b] * rows[0][b]; }
        total
    }
    generic_leaves {
        let mut layers = layers(x * y);
        bend(&mut layers);
        squares(&layers)
    }
    calls_that_stay {
        let (few, all, _) = long2(reshape(x, [-1]), y[0, 0, 0]);
        let (again, _, k) = long2(all, y[1, 1, 1]);
        concat([few, again * k])
    }

    second_of_maps { grad(sum(tanh(x * y) + pow(x + 1.5, y) + gelu(x) + sqrt(x + 2.0) / (y + 2.0)), x) }
    second_of_reductions { grad(sum(softmax(x) * y) + sum(prod(x * y, 2)) + square(max(x)), x) }
    second_of_indexing { grad(sum(square(x[1..] * gather(x, [1, 1, 0])[2])) + sum(square(sort(x)) * y), x) }
    second_of_convolution {
        let (image, filters) = (expand_dims(x, 0), expand_dims(y[.., ..2, ..2], 0));
        let (a, b) = grad(sum(sin(conv2d(image, filters, stride = 2, padding = 1))), (image, filters));
        a * sum(b * b)
    }
    second_of_pool { grad(sum(sin(max_pool2d(relu(x * y), 2, 1))), x) }
    second_of_branch { grad(sum(if x[0, 0, 0] > 0.0 { sin(x * y) } else { exp(x[1..]) }), x) }
    second_of_layers {
        let mut layers = layers(x);
        let grads = grad(sum(apply(&layers, y[0])), layers);
        for (p, g) in leaves(&mut layers, &grads) { p -= 0.1 * g; }
        apply(&layers, y[1])
    }
    third_derivative { grad(sum(square(grad(sum(sin(x * y)), x))), y) }
    two_gradients_of_one_loop {
        let mut h = x[0];
        for a in 0..A { h = sin(h * y[a]); }
        grad(sum(h), x) + grad(sum(h * h), y)
    }
    gradient_in_a_loop {
        let (mut z, scale) = (x, exp(y));
        for _ in 0..A { z -= 0.1 * grad(sum(sin(z) * scale), z); }
        z
    }
    gradient_in_a_branch {
        let h = sin(x * y);
        if x[0, 0, 0] > 0.0 { grad(sum(h * h), x) } else { h }
    }
}
