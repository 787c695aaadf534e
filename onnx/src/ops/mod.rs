//! The table of operators. Each row is a formula, or a function in the file of its family.

mod attention;
mod blocks;
mod constants;
mod control;
mod conv;
mod elementwise;
mod fold;
mod fused_attention;
mod index;
mod linear;
mod loss;
mod narrow;
mod norm;
mod patterns;
mod pool;
mod quantise;
mod recurrent;
mod reduce;
mod resize;
mod scatter;
mod shape;
mod signal;
mod slice;
mod window;

pub(crate) use control::for_each_choice_of_axes;

use crate::error::Result;
use crate::node::Node;
use crate::value::Value;
use Lowering::{Formula, Many, One};

pub(crate) enum Lowering {
    /// An elementwise expression. `{0}` is the first input, broadcast with the others, and
    /// `{alpha=0.2}` is a float attribute with its default.
    Formula(&'static str),
    One(fn(&mut Node<'_, '_>) -> Result<Value>),
    Many(fn(&mut Node<'_, '_>) -> Result<Vec<Value>>),
}

impl Lowering {
    pub fn apply(&self, n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
        if let Some(value) = patterns::recognise(n)? {
            return Ok(vec![value]);
        }
        match self {
            Formula(formula) => Ok(vec![elementwise::formula(n, formula)?]),
            One(lower) => Ok(vec![lower(n)?]),
            Many(lower) => lower(n),
        }
    }
}

/// Operators with the same lowering share a row.
#[rustfmt::skip]
const STANDARD: &[(&str, Lowering)] = &[
    ("Abs", Formula("abs({0})")),
    ("Acos", Formula("acos({0})")),
    ("Acosh", Formula("acosh({0})")),
    ("Add", Formula("{0} + {1}")),
    ("And BitwiseAnd", Formula("{0} & {1}")),
    ("ArgMax ArgMin", One(reduce::position)),
    ("Asin", Formula("asin({0})")),
    ("Asinh", Formula("asinh({0})")),
    ("Atan", Formula("atan({0})")),
    ("Atanh", Formula("atanh({0})")),
    ("Attention", Many(attention::attention)),
    ("AveragePool LpPool MaxPool", Many(pool::pool)),
    ("BatchNormalization", Many(norm::batch)),
    ("BitShift", One(elementwise::shift)),
    ("BlackmanWindow HammingWindow HannWindow", One(signal::window)),
    ("Cast CastLike", One(elementwise::cast)),
    ("CausalConvWithState", Many(conv::causal)),
    ("Ceil", Formula("ceil({0})")),
    ("Celu", Formula("select({0} < 0.0, {alpha=1} * expm1({0} / {alpha=1}), {0})")),
    ("CenterCropPad", One(slice::centre)),
    ("Clip", One(elementwise::clip)),
    ("Compress", One(index::compress)),
    ("Concat", One(shape::concat)),
    ("Constant", One(constants::constant)),
    ("ConstantOfShape", One(constants::fill)),
    ("Conv", One(conv::conv)),
    ("ConvInteger", One(quantise::conv_integer)),
    ("ConvTranspose", One(conv::transposed)),
    ("Cos", Formula("cos({0})")),
    ("Cosh", Formula("cosh({0})")),
    ("CumProd CumSum", One(reduce::cumulative)),
    ("DFT", One(signal::dft)),
    ("DepthToSpace SpaceToDepth", One(shape::blocks)),
    ("DequantizeLinear", One(quantise::dequantize)),
    ("Div", Formula("{0} / {1}")),
    ("Dropout", Many(elementwise::dropout)),
    ("DynamicQuantizeLinear", Many(quantise::dynamic)),
    ("Einsum", One(linear::einsum)),
    ("Elu", Formula("select({0} < 0.0, {alpha=1} * expm1({0}), {0})")),
    ("Equal", Formula("{0} == {1}")),
    ("Erf", Formula("erf({0})")),
    ("Exp", Formula("exp({0})")),
    ("Expand", One(shape::expand)),
    ("Expm1", Formula("expm1({0})")),
    ("EyeLike", One(constants::eye)),
    ("Flatten", One(shape::flatten)),
    ("Floor", Formula("floor({0})")),
    ("GRU LSTM RNN", Many(recurrent::recurrent)),
    ("Gather", One(index::gather)),
    ("GatherElements", One(index::gather_elements)),
    ("GatherND", One(index::gather_nd)),
    ("GeGLU Gelu", One(elementwise::gelu)),
    ("Gemm", One(linear::gemm)),
    ("GlobalAveragePool GlobalLpPool GlobalMaxPool", One(pool::global)),
    ("Greater", Formula("{0} > {1}")),
    ("GreaterOrEqual", Formula("{0} >= {1}")),
    ("GridSample", One(resize::grid_sample)),
    ("GroupNormalization InstanceNormalization", One(norm::group)),
    ("GroupedMatMul", One(linear::grouped)),
    ("HardSigmoid", Formula("clip({alpha=0.2} * {0} + {beta=0.5}, 0.0, 1.0)")),
    ("HardSwish", Formula("{0} * clip({0} / 6.0 + 0.5, 0.0, 1.0)")),
    ("Hardmax LogSoftmax Softmax", One(norm::softmax)),
    ("Identity", One(|n| n.input(0))),
    ("If", Many(control::branch)),
    ("IsInf", One(elementwise::is_infinite)),
    ("IsNaN", Formula("is_nan({0})")),
    ("LRN", One(norm::local_response)),
    ("LayerNormalization", Many(norm::layer)),
    ("LeakyRelu", Formula("leaky_relu({0}, {alpha=0.01})")),
    ("Less", Formula("{0} < {1}")),
    ("LessOrEqual", Formula("{0} <= {1}")),
    ("Log", Formula("log({0})")),
    ("Log1p", Formula("log1p({0})")),
    ("LogCumSumExp", One(reduce::log_cumulative)),
    ("Loop", Many(control::repeat)),
    ("LpNormalization", One(norm::by_length)),
    ("MatMul", One(linear::matmul)),
    ("MatMulInteger", One(quantise::matmul_integer)),
    ("Max Mean Min Sum", One(elementwise::variadic)),
    ("MeanVarianceNormalization", One(norm::mean_variance)),
    ("Mish", Formula("{0} * tanh(softplus({0}))")),
    ("Mod", One(elementwise::remainder)),
    ("Mul", Formula("{0} * {1}")),
    ("Neg", Formula("-{0}")),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", Many(loss::likelihood)),
    ("NonMaxSuppression", One(index::suppress)),
    ("NonZero", One(index::nonzero)),
    ("Not BitwiseNot", Formula("!{0}")),
    ("OneHot", One(index::one_hot)),
    ("Or BitwiseOr", Formula("{0} | {1}")),
    ("PRelu", Formula("select({0} < 0, {0} * {1}, {0})")),
    ("Pad", One(slice::pad)),
    ("Pow", One(elementwise::power)),
    ("QLinearConv QLinearMatMul", One(quantise::requantised)),
    ("QuantizeLinear", One(quantise::quantize)),
    ("RMSNormalization SimplifiedLayerNormalization", One(norm::root_mean_square)),
    ("RandomNormal RandomNormalLike RandomUniform RandomUniformLike", One(constants::random)),
    ("Range", One(constants::range)),
    ("Reciprocal", Formula("1.0 / {0}")),
    ("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean", One(reduce::reduce)),
    ("ReduceMin ReduceProd ReduceSum ReduceSumSquare", One(reduce::reduce)),
    ("Relu", One(elementwise::relu)),
    ("Reshape", One(shape::reshape)),
    ("Resize Upsample", One(resize::resize)),
    ("ReverseSequence", One(index::reverse_sequence)),
    ("RotaryEmbedding", One(attention::rotary)),
    ("Round", Formula("round({0})")),
    ("STFT", One(signal::stft)),
    ("Scan", Many(control::scan)),
    ("Scatter ScatterElements", One(scatter::elements)),
    ("ScatterND", One(scatter::slices)),
    ("Selu", Formula("{gamma=1.050701} * select({0} < 0.0, {alpha=1.6732632} * expm1({0}), {0})")),
    ("Shape", One(shape::shape)),
    ("Shrink", Formula("select(abs({0}) > {lambd=0.5}, {0} - sign({0}) * {bias=0}, 0.0)")),
    ("Sigmoid", Formula("sigmoid({0})")),
    ("Sign", Formula("sign({0})")),
    ("Sin", Formula("sin({0})")),
    ("Sinh", Formula("sinh({0})")),
    ("Size", One(shape::size)),
    ("Slice", One(slice::slice)),
    ("Softplus", Formula("softplus({0})")),
    ("Softsign", Formula("{0} / (1.0 + abs({0}))")),
    ("Split", Many(slice::split)),
    ("Sqrt", Formula("sqrt({0})")),
    ("Squeeze", One(shape::squeeze)),
    ("Sub", Formula("{0} - {1}")),
    ("SwiGLU", Formula("{0} * sigmoid({alpha=1} * {0}) * {1}")),
    ("Swish", Formula("{0} * sigmoid({alpha=1} * {0})")),
    ("Tan", Formula("tan({0})")),
    ("Tanh", Formula("tanh({0})")),
    ("ThresholdedRelu", Formula("select({0} > {alpha=1}, {0}, 0.0)")),
    ("Tile", One(shape::tile)),
    ("TopK", Many(index::top_k)),
    ("Transpose", One(shape::transpose)),
    ("Trilu", One(index::triangle)),
    ("Unsqueeze", One(shape::unsqueeze)),
    ("Where", Formula("select({0}, {1}, {2})")),
    ("Xor BitwiseXor", Formula("{0} ^ {1}")),
];

/// ONNX Runtime's fused operators.
const MICROSOFT: &[(&str, Lowering)] = &[
    ("Attention", One(fused_attention::projected)),
    ("BiasGelu", Formula("gelu({0} + {1})")),
    ("DynamicQuantizeMatMul", One(quantise::dynamic_matmul)),
    ("EmbedLayerNormalization", Many(norm::embedded)),
    ("FastGelu", One(elementwise::fast_gelu)),
    ("FusedMatMul", One(linear::scaled)),
    ("Gelu", Formula("gelu({0})")),
    ("GroupQueryAttention", Many(fused_attention::grouped)),
    ("MatMulIntegerToFloat", One(quantise::matmul_to_float)),
    ("MatMulNBits", One(quantise::matmul_bits)),
    ("MultiHeadAttention", Many(fused_attention::multi_head)),
    ("QuickGelu", Formula("{0} * sigmoid({alpha=1.702} * {0})")),
    ("RotaryEmbedding", One(fused_attention::rotary)),
    ("SkipLayerNormalization SkipSimplifiedLayerNormalization", Many(norm::skip)),
];

const DOMAINS: [(&str, &[(&str, Lowering)]); 2] = [("", STANDARD), ("com.microsoft", MICROSOFT)];

pub(crate) fn find(domain: &str, operator: &str) -> Option<&'static Lowering> {
    let domain = if domain == "ai.onnx" { "" } else { domain };
    let (_, table) = DOMAINS.iter().find(|(name, _)| *name == domain)?;
    table.iter().find(|(names, _)| names.split(' ').any(|name| name == operator)).map(|row| &row.1)
}

/// The domain and the name of each operator that can be imported. ONNX's own domain is `""`.
#[cfg(test)]
pub fn operators() -> impl Iterator<Item = (&'static str, &'static str)> {
    DOMAINS.into_iter().flat_map(|(domain, table)| {
        table.iter().flat_map(|(names, _)| names.split(' ')).map(move |name| (domain, name))
    })
}
