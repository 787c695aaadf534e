//! Operations of NumPy, PyTorch, JAX, TensorFlow and Rust that we lack, or have in another form.
//!
//! A recipe must give that library's numbers, or say when it does. `tests/language/recipes.rs` runs
//! each one, and fails if one is added here without a test.

const SCATTER_ELEMENTS: &str = "our `scatter` replaces whole slices; for single elements along the rows \
    of a matrix, write `reshape(scatter(reshape(x, [-1]), \
    take_along_axis(reshape(range(size(x)), shape(x)), ids, 1), values), shape(x))`";

/// Their names, and the help. A help that begins with code is the whole recipe.
pub(super) const RECIPES: &[(&str, &str)] = &[
    // Arranging.
    ("pack", "`stack([a, b])`"),
    ("vstack row_stack", "write `concat([a, b], 0)` for matrices, or `stack([a, b])` for vectors"),
    ("hstack", "write `concat([a, b], 1)` for matrices, or `concat([a, b], 0)` for vectors"),
    ("dstack", "write `stack([a, b], 2)` for matrices, or `concat([a, b], 2)` from rank 3 on"),
    ("column_stack", "write `stack([a, b], 1)` for vectors, or `concat([a, b], 1)` for matrices"),
    ("unpack unbind", "`unstack(x, axis)`"),
    ("cat concatenate", "`concat([a, b], axis)`"),
    ("view to_shape", "`reshape(x, dims)`"),
    (
        "flatten ravel",
        "write `reshape(x, [-1])` for one vector, or `reshape(x, [len(x), -1])` to keep axis 0",
    ),
    ("permute permuted_axes permute_dims", "`transpose(x, perm)`"),
    ("t", "`transpose(x)`"),
    ("matrix_transpose", "`swap_axes(x, -1, -2)`"),
    ("swapaxes swapdims", "`swap_axes(x, a, b)`"),
    (
        "moveaxis movedim rollaxis",
        "list the axes in their new order: `transpose(x, [1, 2, 0])` moves the first of three to the end",
    ),
    ("unsqueeze insert_axis", "`expand_dims(x, axis)`"),
    ("expand broadcast", "`broadcast_to(x, dims)`"),
    ("chunk", "`split(x, count, axis)`"),
    ("flip", "`reverse(x, axis)`"),
    ("repeat_interleave", "`repeat(x, counts, axis)`"),
    // Indexing.
    ("where r#where", "`select(condition, a, b)`"),
    ("masked_fill", "`select(mask, value, x)`"),
    ("masked_select", "for a mask with the shape of `x`, write `boolean_mask(x, mask)`"),
    ("index_select", "`gather(x, ids, axis)`"),
    (
        "take",
        "write `gather(x, ids, axis)`, or where no axis is given, `gather(reshape(x, [-1]), ids)`",
    ),
    ("take_along_dim", "`take_along_axis(x, ids, axis)`"),
    ("embedding", "`embedding_lookup(table, ids)`"),
    ("index_copy index_put scatter_update", "to replace whole rows, write `scatter(x, ids, rows)`"),
    ("put_along_axis", SCATTER_ELEMENTS),
    ("bucketize", "`searchsorted(sorted, values)`"),
    ("digitize", "for rising bins, write `searchsorted(sorted, values, side = \"right\")`"),
    ("diagonal", "for the last two axes, write `diag(x, k)`"),
    ("diagflat", "`diag(reshape(x, [-1]))`"),
    ("diag_embed", "`select(eye(shape(x)[-1]) == 1.0, expand_dims(x, -1), 0.0)`"),
    ("index_add", "along axis 0, write `scatter_add(x, ids, rows)`"),
    ("segment_sum", "`unsorted_segment_sum(x, ids, count)`"),
    ("slice strided_slice", "give a range for each axis: `x[.., start..stop]` cuts axis 1"),
    ("narrow", "give a range for each axis: `x[.., start..start + length]` cuts axis 1"),
    // Making and converting.
    ("cast astype to to_dtype type_as", "name the element type after `as`, as in `x as f64`"),
    ("float", "`x as f32`"),
    ("double", "`x as f64`"),
    ("long", "`x as i64`"),
    ("arange", "`range(start, stop, step)`"),
    ("full", "`fill(dims, value)`"),
    ("full_like", "`zeros_like(x) + value`"),
    ("identity", "for NumPy's matrix, write `eye(n)`; for TensorFlow's, the value itself will do"),
    ("constant tensor array", "write the numbers in brackets, as in `[1.0, 2.0]`"),
    ("rand", "`random_uniform(rng, dims)`"),
    ("uniform", "`random_uniform(rng, dims, low, high)`"),
    ("randint", "`random_uniform(rng, dims, low, high, i64)`"),
    ("randn", "`random_normal(rng, dims)`"),
    ("normal", "`random_normal(rng, dims, mean, std)`"),
    ("multinomial", "for one draw from each row of chances, write `categorical(rng, log(p))`"),
    ("randperm", "`permutation(rng, n)`"),
    ("numel", "`size(x)`"),
    ("ndim", "`rank(x)`"),
    ("dim dims", "write `rank(x)` for the number of axes, or `shape(x)` for their sizes"),
    // Arithmetic and logic.
    ("add", "`a + b`"),
    ("sub subtract", "`a - b`"),
    ("mul multiply", "`a * b`"),
    (
        "div divide true_divide",
        "write `a / b` for floats, and `a as f64 / b as f64` for integers, which it would round",
    ),
    ("floor_divide floordiv", "`floor_div(a, b)`"),
    ("remainder r#mod floormod", "`floor_mod(a, b)`"),
    ("fmod", "`a % b`"),
    ("rem_euclid", "`floor_mod(a, abs(b))`"),
    ("div_euclid", "`floor_div(a, abs(b)) * sign(b)`"),
    ("recip reciprocal", "`1.0 / x`"),
    ("neg negative", "`-x`"),
    ("absolute fabs", "`abs(x)`"),
    ("power powf powi", "`pow(a, b)`"),
    ("rint round_ties_even", "`round(x)`"),
    ("trunc fix", "`select(x < 0.0, ceil(x), floor(x))`"),
    ("clip_by_value", "`clip(x, low, high)`"),
    (
        "clamp",
        "write `clip(x, low, high)`, or if the bounds may cross, `minimum(maximum(x, low), high)`",
    ),
    ("clamp_min", "`maximum(x, low)`"),
    ("clamp_max", "`minimum(x, high)`"),
    ("eq", "`a == b`"),
    ("equal", "write `a == b` for each element, or `all(a == b)` for one answer, as in PyTorch"),
    ("ne not_equal", "`a != b`"),
    ("lt less", "`a < b`"),
    ("le less_equal", "`a <= b`"),
    ("gt greater", "`a > b`"),
    ("ge greater_equal", "`a >= b`"),
    ("logical_and", "`(a as bool) & (b as bool)`"),
    ("logical_or", "`(a as bool) | (b as bool)`"),
    ("logical_xor", "`(a as bool) ^ (b as bool)`"),
    ("logical_not", "`!(x as bool)`"),
    ("is_inf isinf is_infinite", "`!is_finite(x) & !is_nan(x)`"),
    // Functions of one number.
    ("ln", "`log(x)`"),
    ("ln_1p", "`log1p(x)`"),
    ("exp2", "`pow(2.0, x)`"),
    ("logaddexp", "`logsumexp(stack([a, b]), 0)`"),
    ("arcsin", "`asin(x)`"),
    ("arccos", "`acos(x)`"),
    ("arctan", "`atan(x)`"),
    ("arcsinh", "`asinh(x)`"),
    ("arccosh", "`acosh(x)`"),
    ("arctanh", "`atanh(x)`"),
    ("gammaln ln_gamma", "`lgamma(x)`"),
    ("psi", "`digamma(x)`"),
    ("arctan2", "`atan2(a, b)`"),
    // Reductions.
    ("amax", "`max(x, axis = axis)`"),
    ("amin", "`min(x, axis = axis)`"),
    ("variance reduce_variance", "write `var(x, axis)`, which divides by the number of elements"),
    ("count_nonzero", "`sum(x as bool as i64, axis)`"),
    (
        "median",
        "write `quantile(x, 0.5, axis)` for NumPy's, or `quantile(x, 0.5, axis, method = \"lower\")` \
         for PyTorch's",
    ),
    ("percentile", "`quantile(x, q / 100.0, axis)`"),
    ("histc", "`histogram(x, bins, (low, high)).0`"),
    ("nanmax", "over all the elements, write `max(boolean_mask(x, !is_nan(x)))`"),
    ("nanmin", "over all the elements, write `min(boolean_mask(x, !is_nan(x)))`"),
    (
        "norm vector_norm",
        "for the Euclidean norm, write `{ let s = sum(square(x)); sqrt(select(s == 0.0, 0.0, s)) }`, \
         whose gradient is 0 for a zero vector; along an axis, `s` is `sum(square(x), axis)`",
    ),
    // Linear algebra.
    ("mm bmm mv", "`matmul(a, b)`"),
    ("dot", "for vectors and matrices, write `matmul(a, b)`; for higher ranks, use `einsum`"),
    ("tensordot", "name the axes that are summed, as in `einsum(\"ijk,jkl->il\", a, b)`"),
    ("outer", "`einsum(\"i,j->ij\", a, b)`"),
    (
        "inverse",
        "with the feature `linalg` it is named inv; without that, write \
         `solve(a, eye(shape(a)[-1], dtype(a)))`",
    ),
    ("eigvalsh", "with the feature `linalg`, take the first result of eigh"),
    ("svdvals", "with the feature `linalg`, take the second result of svd"),
    ("pinv pinverse", "with the feature `linalg`, lstsq multiplies by the pseudoinverse"),
    ("triangular_solve", "with the feature `linalg` it is named solve_triangular"),
    (
        "cho_solve cholesky_solve",
        "for the lower factor `l`, write `solve(transpose(l), solve(l, b))`; with the feature \
         `linalg`, solve_triangular does each step more quickly",
    ),
    (
        "logdet",
        "for a symmetric, positive definite matrix, write \
         `2.0 * sum(log(diag(cholesky(a))))`",
    ),
    (
        "cov",
        "for a variable in each row, write `{ let d = x - mean(x, 1, true); let t = dtype(x); \
         matmul(d, transpose(d)) / (shape(x)[1] - 1) as t }`",
    ),
    // Signals.
    (
        "convolve",
        "for NumPy's full result, write `conv1d(reshape(a, [1, 1, -1]), \
         reshape(reverse(b, 0), [1, 1, -1]), padding = len(b) - 1)[0, 0]`",
    ),
    (
        "correlate",
        "where `b` is no longer than `a`, write \
         `conv1d(reshape(a, [1, 1, -1]), reshape(b, [1, 1, -1]))[0, 0]`",
    ),
    ("fftshift", "for a vector, write `roll(x, len(x) / 2, 0)`"),
    ("ifftshift", "for a vector, write `roll(x, -(len(x) / 2), 0)`"),
    ("fftfreq", "`((range(n) + n / 2) % n - n / 2) as f64 / (n as f64 * d)`"),
    ("rfftfreq", "`range(n / 2 + 1) as f64 / (n as f64 * d)`"),
    // Networks.
    ("expit", "`sigmoid(x)`"),
    ("swish", "`silu(x)`"),
    ("log_sigmoid logsigmoid", "`-softplus(-x)`"),
    ("softmin", "`softmax(-x, axis)`"),
    (
        "elu",
        "write `select(x > 0.0, x, alpha * expm1(minimum(x, 0.0)))`, where `alpha` is usually 1",
    ),
    ("relu6", "`clip(x, 0.0, 6.0)`"),
    ("mish", "`x * tanh(softplus(x))`"),
    ("hardswish hard_swish", "`x * clip(x + 3.0, 0.0, 6.0) / 6.0`"),
    (
        "normalize",
        "for a Euclidean length of 1, write `x * rsqrt(maximum(sum(square(x), axis, true), 1e-24))`",
    ),
    (
        "instance_norm",
        "for images, before the gain and bias, it is \
         `(x - mean(x as f64, [2, 3], true) as f32) * rsqrt(var(x, [2, 3], true) + eps)`",
    ),
    (
        "interpolate upsample",
        "for bilinear sampling without aligned corners, write `resize(x, dims)`; \
         `resize(x, dims, method = nearest)` is PyTorch's \"nearest-exact\", which equals its default \
         when sizes grow by a whole factor",
    ),
    ("max_pool", "for images with channels on axis 1, and no padding, write `max_pool2d(x, size)`"),
    ("avg_pool", "for images with channels on axis 1, and no padding, write `avg_pool2d(x, size)`"),
    ("mse_loss", "`mean(square(a - b))`"),
    ("l1_loss", "`mean(abs(a - b))`"),
    ("nll_loss", "for a matrix, write `-mean(take_along_axis(x, expand_dims(labels, 1), 1))`"),
    (
        "binary_cross_entropy_with_logits",
        "`binary_cross_entropy(logits, labels, reduction = \"mean\")`",
    ),
    (
        "sigmoid_cross_entropy_with_logits sigmoid_binary_cross_entropy",
        "`binary_cross_entropy(logits, labels)`",
    ),
    (
        "softmax_cross_entropy softmax_cross_entropy_with_logits \
         sparse_softmax_cross_entropy_with_logits softmax_cross_entropy_with_integer_labels",
        "`cross_entropy(logits, labels)`",
    ),
    (
        "conv1d_transpose",
        "with channels on axis 1, and weights that have the input's channels first and the \
         output's second, write `conv_transpose1d(x, w)`",
    ),
    (
        "conv2d_transpose conv_transpose",
        "with channels on axis 1, and weights that have the input's channels first and the \
         output's second, write `conv_transpose2d(x, w)`",
    ),
    ("lstm lstm_cell", "it is the layer shapewise::nn::Lstm"),
    (
        "scaled_dot_product_attention",
        "write `attention(q, k, v)`; PyTorch's `is_causal` is \
         `attention(q, k, v, mask = tril(ones([shape(q)[-2], shape(k)[-2]])) == 1.0)`",
    ),
    ("detach", "`stop_gradient(x)`"),
    (
        "freeze no_grad requires_grad requires_grad_ trainable",
        "mark a field `#[frozen]`, or make one value a constant with `stop_gradient(x)`",
    ),
    ("remat recompute_grad", "`checkpoint` around the call"),
    ("backward", "`grad(loss, wrt)`"),
    ("jacfwd jacrev", "compute `y` from the variable `x`, and write `jacobian(y, x)`"),
    ("vjp", "compute `y` from the variable `x`, and write `grad(sum(y * stop_gradient(v)), x)`"),
    (
        "gradient",
        "for the derivative of a loss, write `grad(loss, wrt)`; Shapewise lacks NumPy's finite \
         differences",
    ),
    // Rust's own.
    ("Axis", "give the number alone, without `Axis` around it"),
    ("Ok clone copy contiguous item to_owned eval", "leave it out: the value itself will do"),
    ("unwrap unwrap_or expect", "`if let Some(x) = option { x } else { fallback }`"),
    ("is_none", "`!is_some(option)`"),
    ("is_empty", "write `len(list) == 0` for a list, or `size(x) == 0` for a tensor"),
    ("append", "write `list.push(x)` for a `Vec`, or `concat([a, b], axis)` for tensors"),
    ("first", "`list[0]`"),
    ("last", "`list[-1]`"),
    (
        "pop",
        "nothing takes an element out of a list: `list[-1]` reads the last, and leaves it there",
    ),
];

/// Those that have no short recipe. None of them is a typo, however near it is to a name of ours.
pub(super) const LACKING: &str = "\
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool2d addmm allclose alpha_dropout \
    aminmax angle argpartition argwhere around array_equal array_split average avg_pool1d \
    avg_pool3d baddbmm bernoulli beta betainc binomial bitcast block_diag cbrt cdist celu \
    cho_factor choice cholesky_ex cholesky_inverse choose combinations complex compress cond conj \
    conv conv3d conv_transpose3d copysign corrcoef cosine_similarity crelu ctc_loss cummax cummin \
    cumulative_logsumexp dct deg2rad degrees delete depthwise_conv2d dist divmod dropout1d \
    dropout2d dropout3d dsplit dynamic_slice dynamic_update_slice eig eigvals embedding_bag empty \
    empty_like erfcx erfinv exp1 exp10 expi expm expn exponential fft2 fftn flatnonzero fliplr \
    flipud fmax fmin fold frac fract frexp gamma gcd geomspace glu grid_sample gumbel_softmax \
    hard_sigmoid hard_tanh hardshrink hardsigmoid hardtanh heaviside hinge_loss hsplit huber_loss \
    i0 ifft2 ifftn imag in_top_k index_fill inner insert intersect1d irfft2 isclose isin isnat \
    isneginf isposinf istft kl_div kron kthvalue l2_normalize lcm ldexp lerp lexsort \
    local_response_norm logcumsumexp logit logm logspace lp_pool2d lu lu_factor lu_solve \
    masked_scatter matrix_exp matrix_norm matrix_power matrix_rank matvec max_pool1d max_pool3d \
    max_unpool2d meshgrid mode modf moments msort multi_dot nan_to_num nanargmax nanargmin \
    nancumprod nancumsum nanmedian nanpercentile nanprod nanquantile nanstd nanvar ndtr ndtri \
    nextafter partition pdist pixel_shuffle poisson polyfit polygamma polyval prelu ptp put \
    rad2deg radians rand_like randn_like real renorm rfft2 rfftn rot90 rrelu rsub scan scatter_div \
    scatter_max scatter_min scatter_mul scatter_nd scatter_nd_add scatter_reduce scatter_sub \
    segment_max segment_mean segment_min segment_prod selu setdiff1d sgn shuffle signbit signum \
    sinc smooth_l1_loss softshrink softsign sqrtm std_mean tanhshrink tensor_split tensorinv \
    tensorsolve threshold trapezoid trapz tri tril_indices triu_indices truncated_normal unflatten \
    unfold union1d unique_consecutive unravel_index unsorted_segment_max unsorted_segment_mean \
    unsorted_segment_min unsorted_segment_prod value_and_grad vander var_mean vdot vecdot vmap \
    vsplit xlogy zeta";

/// Operations of ours whose name means something else in PyTorch, and the help.
pub(super) const UNLIKE_PYTORCH: &[(&str, &str)] = &[
    ("var", "PyTorch divides by one less than the number of elements: `var(x, axis, ddof = 1)`"),
    ("std", "PyTorch divides by one less than the number of elements: `std(x, axis, ddof = 1)`"),
    ("scatter", SCATTER_ELEMENTS),
    ("gather", "PyTorch's is `take_along_axis(x, ids, axis)`"),
    (
        "split",
        "PyTorch takes the size of a part, but `split(x, count, axis)` takes the number of parts",
    ),
    (
        "cross_entropy",
        "PyTorch's is the mean, which for a matrix is \
         `cross_entropy(logits, labels, ignore_index = -100, reduction = \"mean\")`",
    ),
    (
        "binary_cross_entropy",
        "PyTorch's takes chances and gives the mean: leave out the sigmoid, and write \
         `binary_cross_entropy(logits, labels, reduction = \"mean\")`",
    ),
    (
        "repeat",
        "PyTorch's is `tile(x, multiples)`, and its `repeat_interleave` is `repeat(x, counts, axis)`",
    ),
    ("range", "PyTorch's includes its end, but `range(start, stop, step)` leaves it out"),
    ("unique", "for the sorted values, write `sort(unique(x).0)`"),
    ("clip", "if the bounds may cross, write `minimum(maximum(x, low), high)`"),
];

/// Likewise for NumPy and JAX.
pub(super) const UNLIKE_NUMPY: &[(&str, &str)] = &[
    ("split", "NumPy's list has the places to cut, but that of `split(x, [2, 1])` has the sizes"),
    ("repeat", "where no axis is given, write `repeat(reshape(x, [-1]), counts)`"),
    ("resize", "NumPy's repeats the elements, but ours resamples an image"),
    ("mean", "the mean of integers is rounded here, so for those write `mean(x as f64)`"),
    ("unique", "for the sorted values, write `sort(unique(x).0)`"),
    ("clip", "if the bounds may cross, write `minimum(maximum(x, low), high)`"),
];

/// Parameters of theirs that no other name replaces: our operation, their parameters, and the help.
pub(super) const OPTIONS: &[(&str, &str, &str)] = &[
    ("var", "correction unbiased", "to divide by one less, write `var(x, axis, ddof = 1)`"),
    ("std", "correction unbiased", "to divide by one less, write `std(x, axis, ddof = 1)`"),
    (
        "attention",
        "is_causal",
        "for as many queries as keys, write `attention(q, k, v, causal = true)`; PyTorch aligns \
         to the first key, which is \
         `attention(q, k, v, mask = tril(ones([shape(q)[-2], shape(k)[-2]])) == 1.0)`",
    ),
    (
        "random_gamma",
        "scale",
        "it takes a rate, so write `random_gamma(rng, dims, alpha, 1.0 / scale)`",
    ),
    (
        "split",
        "size split_size split_size_or_sections",
        "it takes the number of parts, as in `split(x, count, axis)`, or the size of every part, as \
         in `split(x, [2, 1])`",
    ),
    ("dropout", "keep_prob", "it takes the share to drop: `dropout(rng, x, 1.0 - keep_prob)`"),
];

/// The help of each row of these tables, for the test that runs the code in it.
pub fn recipes() -> impl Iterator<Item = &'static str> {
    let operations = [RECIPES, UNLIKE_PYTORCH, UNLIKE_NUMPY].into_iter().flatten();
    operations.map(|&(_, help)| help).chain(OPTIONS.iter().map(|&(.., help)| help))
}
