"""Ops that only Lite has. Those with no x86 kernel keep the outputs of their meaning in Paddle."""

from recording.inputs import ROWS, f32, weight
from recording.lite import lite_op

RUN = "2.14 x86 run"
X = f32((2, 1), 3, 2, 2)
SEQUENCES = f32(ROWS, 3, lod=[[[2, 1]], [[1, 3, 1]]])

lite_op("negative", lambda x: -x, {"X": X}, "2.14 arm")
lite_op(
    "axpy",
    lambda scale, x, bias: scale * x + bias,
    {"Scale": f32((2, 1), 3, 1, 1), "X": X, "Bias": X},
    "2.14 arm",
)
lite_op("relu_clipped", lambda x: x.clip(0, 1.25), {"X": X}, RUN, Relu_clipped_coef=1.25)

for name in ("div", "max", "min"):
    fused = f"fusion_elementwise_{name}_activation"
    lite_op(fused, lambda x, y: x + y, {"X": X, "Y": X}, RUN, axis=-1, act_type="relu")

for name in ("search_fc", "search_seq_fc"):
    slots = {"X": SEQUENCES, "W": weight(f32(2, 3)), "b": weight(f32(2))}
    lite_op(
        name, lambda x, w, b: x @ w.T + b, slots, RUN, out_size=2, has_bias=True, fuse_relu=False
    )

for name, code in (("sequence_arithmetic", 2), ("search_seq_arithmetic", 3)):
    lite_op(name, lambda x, y: x + y, {"X": SEQUENCES, "Y": SEQUENCES}, RUN, op_type=code)
lite_op("search_seq_softmax", lambda x: -x, {"X": SEQUENCES}, RUN, alg=0)
