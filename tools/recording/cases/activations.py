"""Activations, softmax and dropout."""

import paddle

from recording.inputs import f32, given, weight
from recording.layers import F
from recording.table import case, op, raw

VALUES = given([[-30, -7, -3, -1.5, -0.5, -0.25, 0], [0.25, 0.5, 1, 2.5, 6, 7, 30]])
MODEST = f32((2, 3), 9, low=-4, high=4)
PLAIN = "relu relu6 sigmoid tanh gelu hardswish swish silu mish log_sigmoid softsign tanhshrink"

case("plain", lambda x: [getattr(F, name)(x) for name in PLAIN.split()], MODEST)
case("plain_extremes", lambda x: [getattr(F, name)(x) for name in PLAIN.split()], VALUES)
case(
    "with_attributes",
    lambda x: [
        F.hardtanh(x, -1.5, 2),
        F.leaky_relu(x, 0.3),
        F.leaky_relu(x, 1.5),
        F.elu(x, 0.7),
        F.selu(x, 1.2, 0.9),
        F.celu(x, 1.7),
        F.gelu(x, approximate=True),
        F.hardsigmoid(x, 0.3, 0.4),
        F.softplus(x),
        F.softplus(x, 2, 1.5),
        paddle.stanh(x, 0.4, 1.3),
        F.hardshrink(x, 0.5),
        F.softshrink(x, 0.25),
        F.thresholded_relu(x, 0.5),
    ],
    VALUES,
)
case("rrelu", lambda x: F.rrelu(x, 0.1, 0.4, training=False), VALUES, on="3.3")
case(
    "rrelu_legacy",
    lambda x: F.rrelu(x, 0.1, 0.4, training=False),
    VALUES,
    on="2.6",
    stand_in=lambda x: F.leaky_relu(x, 0.25),
)
case("threshold_value", lambda x: F.thresholded_relu(x, 0.5, -2.0), VALUES, on="3.3")
case(
    "fluid_attributes",
    lambda x: [
        op("relu6", {"X": x}, threshold=2.5),
        op("swish", {"X": x}, beta=1.7),
        op("hard_swish", {"X": x}, threshold=5.0, scale=4.0, offset=2.0),
        op("soft_relu", {"X": x}, threshold=2.0),
        op("leaky_relu", {"X": x}, alpha=0.1),
        op("dropout", {"X": x}, "Out -Mask:uint8", dropout_prob=0.3, is_test=True),
    ],
    MODEST,
    on="1.8",
)
raw("mish_threshold", "mish", {"X": MODEST}, threshold=1.0)
case(
    "prelu",
    lambda x, one, three, five: [F.prelu(x, one), F.prelu(x, three), F.prelu(x, five, "NHWC")],
    f32((1, 2), 3, (4, 2), 5),
    *(weight(f32(n)) for n in (1, 3, 5)),
)
raw("prelu_element", "prelu", {"X": f32((1, 2), 3, 4), "Alpha": f32(1, 3, 4)}, mode="element")
case(
    "softmax",
    lambda x: [F.softmax(x), F.softmax(x * 40, 1), F.log_softmax(x, 0), F.log_softmax(x * 9)],
    f32((2, 1), 3, (4, 7)),
)
case("softmax_0d", lambda x: [F.softmax(x), F.log_softmax(x)], f32())
case(
    "dropout",
    lambda x: [
        F.dropout(x, 0.3, training=False),
        F.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
    ],
    MODEST,
)
case(
    "softmax_of_unknown_rank",
    lambda x: [F.softmax(x.squeeze()), F.softmax(x.squeeze(), 0).squeeze()],
    f32((2, 1), 1, 3, 4),
    on="2.6",
)
case(
    "gumbel_softmax",
    lambda x: [F.gumbel_softmax(x.tile([2000, 1]), 0.6, hard)[:, 0] for hard in (False, True)],
    given([[0.5, -1, 1]]),
    random=True,
)
case("maxout", lambda x: [F.maxout(x, 2), F.maxout(x, 3, 3)], f32((1, 2), 4, 2, 6))
case("swiglu", lambda x, y: [F.swiglu(x, y), F.swiglu(x)], f32(2, 6), f32(2, 6), on="3.3")
