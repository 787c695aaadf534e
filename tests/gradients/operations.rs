//! Every differentiable operation.

crate::differences::cases! {
    {
        fn positive<..S>(x: f64[..S]) -> f64[..S] { x + 1.5 }

        /// `count` ids below `limit`, some of them equal.
        fn ids<N>(count: dim<N>, limit: usize) -> i64[N] {
            let positions = range(0, count);
            (positions * positions + 1) % limit
        }

        /// Symmetric and positive definite.
        fn gram<A, B, C>(x: f64[A, B, C]) -> f64[A, B, B] {
            matmul(x, swap_axes(x, 1, 2)) + eye(B, f64)
        }
    }

    arithmetic { -x * y + x / positive(y) - square(x) }
    remainders { (x * 5.0) % positive(y) + 2.0 * floor_mod(x * 4.0, positive(y)) }
    steps { x * (floor(y * 3.0) + ceil(x) + round(x * 2.0) + sign(y) + floor_div(x, 0.3)) + y }
    roots { sqrt(positive(x)) + rsqrt(positive(y)) }
    exponentials { exp(x) * log(positive(y)) + expm1(y) * log1p(x * 0.9) }
    trigonometry { sin(x) * cos(y) + tan(x) + atan2(x, positive(y)) }
    saturating { tanh(x) * erf(y) + sigmoid(x) + silu(y) + softplus(x * y) }
    powers { pow(positive(x), y) + pow(x, 3.0) + pow(y, 2.0) + pow(2.0, x) }
    kinks { abs(x) + relu(y) + leaky_relu(x, y) + clip(x, -0.5, y) }
    choices { maximum(x, y) + 3.0 * minimum(x, -y) + select(x > 0.0, x * y, y) }
    gelus { gelu(x) + gelu(y, approximate = true) }
    broadcasting { x * y[0] + x[.., ..1] * y[..1, .., ..1] + x[0, 0] / positive(y[1, 1, 1]) }

    sums { sum(x, 1, keepdims = true) * mean(y, [0, 2], keepdims = true) + sum(x) }
    products { prod(x, [0, 2]) + prod(y[0], 1) }
    products_with_zeros { prod(y * (x > -0.5) as f64, 2) }
    extremes { max(x, axis = 1) * min(y, axis = 1, initial = -0.5) + max(y) }
    spreads { var(x, 0) + std(y, 0) + logsumexp(x * y, 0) }
    running_sums { cumsum(x, 1) * cumsum(y, -1) }

    running_products { cumprod(x * (y > -0.5) as f64, 2) * cumprod(y, 0) + std(x, 1, true, ddof = 1) }
    statistics { quantile(x, [0.3, 1.0], 1) * nanmean(select(y > 0.9, f64::NAN, y)) + nansum(x, 1) }
    series { diff(x, 1, 1, prepend = y[.., ..1]) * interp(x, cumsum(positive(y), 2) - 2.0, y) }

    matmuls { matmul(x, swap_axes(y, 1, 2)) + matmul(x, transpose(y[0])) }
    matmuls_of_vectors { matmul(x, y[0, 0]) * matmul(x[0, 0], y[1, 1]) + matmul(y[0, 1], swap_axes(x, 1, 2)) }
    einsums { einsum("abc,dbc->da", x, y) + einsum("a,b->ab", x[.., 0, 0], y[.., 1, 1]) }
    einsum_chains { einsum("ab,cb,cd->ad", x[.., .., 0], y[.., .., 1], x[.., 1]) }
    diagonals { einsum("aii->ai", gram(x)) * einsum("abc->ab", y) }
    solves { solve(gram(x) + x[.., .., ..1] * 0.3, y) + solve(gram(y)[0], x) }
    choleskys { cholesky(gram(x * y)) }

    reshapes { reshape(transpose(x, [2, 0, 1]), [A, -1]) * reshape(y, [A, B * C]) }
    axes { squeeze(expand_dims(x, 1), 1) * broadcast_to(y[.., ..1], [A, B, C]) }
    slices { x[1.., ..;2, ..;-1] * y[..-1, ..;2] + x[-1, 0] + reverse(y, 2)[0, 1] }
    tiles { tile(x, [2, 1, 3]) * repeat(repeat(y, 2, 0), 3, 2) }
    joins { concat([x, y * x], 1) * reshape(stack([y, x], 1), [A, 2 * B, C]) }
    splits {
        let (a, b) = split(x * y, [1, B - 1], 1);
        let (c, d) = unstack(y[..2], 0);
        a * b + (c * d)[1..]
    }
    pads { square(pad(x, [[1, 0], [0, 2], [1, 1]], value = y[0, 0, 0])) }
    borders { square(pad(roll(x, 3, 1) * y, [[1, 0], [0, 5], [1, 1]], mode = "reflect")) }
    patterns { rearrange(concat([x, y]), "(n a) ... c -> c (... a) n", n = 2) }
    traces { trace(x * y, 1) * diag(diag(x[.., 0, 0]) * y[.., 1, ..1]) + sum(square(diag(y, -1)), 1) }
    crosses { cross(concat([x, y], 2)[.., .., ..3], concat([y, x], 2)[0, .., ..3]) }
    overwrites { square(scatter(x, ids(B, 2), y, 1)) }
    triangles { tril(x) * triu(y, -1) }
    fills { fill([A, 2], x[0, 0, 0]) * linspace(x[1, 1, 1], y[0, 0, 0], 2) }
    assignments {
        let mut z = x * y;
        z[1.., ..;2] = y[..-1, ..;2] * z[..-1, ..;2];
        z[0] += x[1, 1];
        square(z)
    }

    gathers { gather(x, ids(7, B), 1) * embedding_lookup(y, ids(A, A))[.., ..1] }
    gathers_by_element {
        let pairs = stack([ids(6, A), ids(6, 2)], 1);
        take_along_axis(x, argsort(stop_gradient(y), 2) / 2, 2) * sum(gather_nd(y, pairs), 0)
    }
    scatters { square(scatter_add(x, ids(A, A), y)) + square(unsorted_segment_sum(x, ids(A, 2), 2))[1] }
    sorts { sort(x, 1)[.., .., ..2] * top_k(y, 2).0 + sort(y, descending = true)[.., .., ..2] }
    masks { square(boolean_mask(x * y, y[.., .., 0] > -0.3)) }
    repeats { square(repeat(x * y, ids(B, 3), 1)) }
    partitions {
        let parts = ids(A, 2);
        let (a, b) = dynamic_partition(x, parts, 2);
        let (i, j) = dynamic_partition(range(0, A), parts, 2);
        dynamic_stitch([i, j, ids(1, 2)], [sin(a), b * b, y[..1]])
    }
    uniques { square(unique(reshape(concat([x, y, x[..1]]), [-1])).0) }

    softmaxes { softmax(x) * log_softmax(y, 0) }
    norms { layer_norm(x, y[0, 0], y[1, 1]) + rms_norm(y, x[0, 0]) }
    batch_norms { batch_norm(x, mean(x, [0, 2]), var(x, [0, 2]), y[0, .., 0], y[1, .., 1]) }
    attentions { attention(x, y, x * y, mask = x[.., .., ..1] > -0.5, causal = true) }
    cross_entropies { cross_entropy(x * y, reshape(ids(A * B, C), [A, B])) }

    convolutions {
        let (image, filters) = (expand_dims(x, 0), stack([y[.., ..2, ..2], x[.., ..2, ..2]]));
        conv2d(image, filters, y[..2, 0, 0], stride = [2, 1], padding = [1, 2], dilation = [1, 2])
    }
    grouped_convolutions { conv1d(x, swap_axes(y[..1, .., ..2], 0, 1), padding = 1, groups = B) }
    pools { max_pool2d(x, 2, padding = 1) * avg_pool2d(y, 2, padding = 1) }
    even_pools { max_pool2d(x, 2) * avg_pool2d(y, 2) }
    wide_pools {
        let wide = concat([x, y, x * y, sin(x * 3.0), cos(y * 5.0), x + y, x - y, x * x], 2);
        max_pool2d(relu(wide[.., .., 1..] - 0.7), 2)
    }
    uneven_pools { max_pool2d(x, [1, 2], [2, 1]) + sum(max_pool2d(y, 3, 2, 1)) + sum(maximum(y[.., 1..], y[.., ..-1])) }
    overlapping_pools { max_pool2d(x, 4, 1, 2) * avg_pool2d(y, 4, 1, 2) + max_pool2d(y, 2, 1, 1) }
    resizes { resize(x, [3, 7]) * resize(y, [3, 7], method = nearest) }
}
