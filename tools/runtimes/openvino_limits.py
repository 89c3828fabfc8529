"""Runs the smallest ONNX graphs that OpenVINO's CPU plug-in gets wrong, beside ONNX Runtime.

python tools/runtimes/openvino_limits.py

The graphs and their results are written by hand, so a miss here owes nothing to Oarlock. It fails
if ONNX Runtime misses one, and says so where a newer OpenVINO no longer does.
"""

import os
import sys
from typing import NamedTuple

import numpy as np
import onnx


class Limit(NamedTuple):
    name: str
    graph: str
    inputs: list
    expected: list


LIMITS = [
    Limit(
        "int64 is computed as int32",
        "(int64[1] a, int64[1] b) => (bool[1] y) { y = Less(a, b) }",
        [np.int64([1]), np.int64([2**32])],
        [True],
    ),
    Limit(
        "integers are divided as float32",
        "(int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }",
        [np.int32([2**31 - 1]), np.int32([10])],
        [214_748_364],
    ),
    Limit(
        "float64 is computed as float32",
        "(double[1] a, double[1] b) => (double[1] y) { y = Sub(a, b) }",
        [np.float64([1 + 2**-30]), np.float64([1])],
        [2**-30],
    ),
    Limit(
        "a rank must be known before the run",
        "(float[N, 1, 2] a) => (float[M] y) <int64[1] all = {-1}> "
        "{ squeezed = Squeeze(a) soft = Softmax(squeezed) y = Reshape(soft, all) }",
        [np.float32([[[3, 3]]])],
        [0.5, 0.5],
    ),
    Limit(
        "int8 products saturate, on processors without VNNI",
        "(float[1, 2, 1, 1] a) => (float[1, 1, 1, 1] y) "
        "<float step = {1}, int8 zero = {0}, int8[1, 2, 1, 1] w = {127, 127}> "
        "{ q = QuantizeLinear(a, step, zero) x = DequantizeLinear(q, step, zero) "
        "weight = DequantizeLinear(w, step, zero) y = Conv(x, weight) }",
        [np.full((1, 2, 1, 1), 127, np.float32)],
        [127 * 127 * 2],
    ),
]


def on_onnxruntime(model, feed):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime.InferenceSession(model).run(None, feed)[0]


def on_openvino(model, feed):
    sys.modules["openvino_telemetry"] = None  # It would call home.
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    return core.compile_model(core.read_model(model), "CPU", settings)(feed)[0]


def main():
    for limit in LIMITS:
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {limit.graph}')
        onnx.checker.check_model(model, full_check=True)
        feed = {port.name: x for port, x in zip(model.graph.input, limit.inputs)}
        if on_onnxruntime(model.SerializeToString(), feed).ravel().tolist() != limit.expected:
            sys.exit(f"{limit.name}: ONNX Runtime does not give {limit.expected} either")
        try:
            got = on_openvino(model.SerializeToString(), feed).ravel().tolist()
        except RuntimeError as error:
            got = f"the error {str(error).strip().splitlines()[-1]!r}"
        found = "not on this OpenVINO" if got == limit.expected else f"{got} for {limit.expected}"
        print(f"{limit.name}: {found}")


if __name__ == "__main__":
    main()
