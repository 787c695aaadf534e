"""Write the digits network as an ONNX model, for onnxruntime-web to check and to race."""

import sys
from pathlib import Path

import onnx
from safetensors.numpy import load_file

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
digits (uint8[B, 8, 8] images) => (float[B, 10] scores) <float most = {16}, int64[1] axis = {1}> {
    pixels = Cast <to = 1> (images)
    scaled = Div (pixels, most)
    planes = Unsqueeze (scaled, axis)
    first = Conv <pads = [1, 1, 1, 1]> (planes, first_weight, first_bias)
    first_active = Relu (first)
    second = Conv <pads = [1, 1, 1, 1]> (first_active, second_weight, second_bias)
    second_active = Relu (second)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (second_active)
    features = Flatten (pooled)
    logits = Gemm <transB = 1> (features, out_weight, out_bias)
    scores = Softmax (logits)
}
"""

model = onnx.parser.parse_model(GRAPH)
for key, weights in load_file(Path(__file__).with_name("digits.safetensors")).items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, key.replace(".", "_")))
onnx.checker.check_model(model, full_check=True)
onnx.save(model, sys.argv[1])
