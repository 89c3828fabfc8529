"""Small models that set off each of Lite's fusions, converted for several targets and releases.

Most are built with Paddle 1.8, whose spelling of a layer is the one that Lite's patterns match.
"""

import paddle

from recording.inputs import ROWS, f32, given, i64, weight
from recording.lite import lite_case
from recording.table import op

layers = paddle.fluid.layers if hasattr(paddle, "fluid") else None
PICTURES = f32((1, 2), 4, 6, 5)
PICTURE = f32(1, 4, 3, 2, low=-9, high=9)
PHONES = ["2.14 arm", "2.14 opencl,arm"]
ACTIVATIONS = {
    "relu": {},
    "relu6": {"threshold": 5.0},
    "leaky_relu": {"alpha": 0.3},
    "hard_swish": {"threshold": 5.0, "scale": 4.0, "offset": 2.0},
    "hard_sigmoid": {"slope": 0.3, "offset": 0.4},
    "sigmoid": {},
    "tanh": {},
    "swish": {"beta": 1.0},
    "abs": {},
    "gelu": {},
}
RELUS = ["relu", "relu6", "leaky_relu"]


def activated(make, names=ACTIVATIONS):
    return [op(name, {"X": make()}, **ACTIVATIONS[name]) for name in names]


def conv(x, size=3, **options):
    return layers.conv2d(x, 4, size, padding=size // 2, **options)


def conv_activations(x):
    prelus = [layers.prelu(conv(x, 1), mode) for mode in ("all", "channel")]
    return [activated(lambda: conv(x, 1)), prelus, conv(x, groups=4, act="relu", use_cudnn=False)]


def transposed_convs(x):
    def make():
        return layers.batch_norm(layers.conv2d_transpose(x, 6, filter_size=2, stride=2))

    return activated(make, RELUS)


def residuals(x):
    for conv_act, add_act in ((None, None), ("relu", None), (None, "relu"), ("tanh", "relu")):
        x = layers.elementwise_add(layers.tanh(x), conv(x, 1, act=conv_act), act=add_act)
    return x


def dense_layers(x, y):
    def parameter(*dims):
        return layers.create_parameter(list(dims), "float32")

    return [
        activated(lambda: layers.fc(y, 3), ["relu", "relu6", "gelu", "tanh"]),
        [layers.prelu(layers.fc(y, 3), mode) for mode in ("all", "element")],
        layers.fc(x, 3, num_flatten_dims=2),
        layers.fc(layers.flatten(x), 3),
        layers.matmul(x, parameter(5, 3)) + parameter(3),
        layers.matmul(layers.reshape(x, [-1, 120]), parameter(120, 3)) + parameter(3),
        layers.matmul(y, parameter(3, 5), transpose_y=True) + parameter(3),
    ]


def linear_layers(x, y):
    linear = paddle.nn.Linear
    return [
        linear(5, 3)(x),
        paddle.nn.functional.relu(linear(5, 3)(y)),
        linear(120, 3)(x.flatten(1)),
        linear(120, 3)(x.reshape([-1, 120])),
        paddle.matmul(y, paddle.create_parameter([5, 5], "float32"), transpose_y=True)
        + paddle.create_parameter([5], "float32"),
    ]


def elementwise_activations(x, y):
    # Lite drops the threshold of a relu6 that it fuses here, so only the usual one survives.
    return [layers.relu6(x + y)] + [
        activated(lambda name=name: op(name, {"X": x, "Y": y}, axis=-1), names)
        for name, names in {
            "elementwise_add": ["relu", "abs", "tanh", "gelu", "sigmoid"],
            "elementwise_sub": ["relu"],
            "elementwise_mul": ["relu", "tanh"],
            "elementwise_div": ["relu"],
            "elementwise_max": ["relu"],
            "elementwise_min": ["relu"],
        }.items()
    ]


def scales(x, y):
    scale = layers.scale
    return [
        activated(lambda: scale(x, 3.0, 1.0), RELUS),
        activated(lambda: scale(x, 3.0, 1.0, bias_after_scale=False), RELUS),
        [scale(z, -2.0, 0.5) for z in activated(lambda: scale(x, 3.0, 1.0), RELUS)],
        activated(lambda: scale(x * y, 3.0, 1.0), RELUS),
        scale(x * y, 2.0, 1.0),
        activated(lambda: layers.instance_norm(x), RELUS),
        scale(conv(x), 2.0, 1.0),
    ]


def rewrites(x):
    shuffled = layers.transpose(layers.reshape(x, [-1, 2, 2, 3, 2]), [0, 2, 1, 3, 4])
    half = layers.fill_constant([1], "float32", 0.5)
    return [
        x * layers.sigmoid(x),
        layers.reshape(shuffled, [-1, 4, 3, 2]),
        layers.transpose(layers.softmax(layers.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2]),
        layers.cast(layers.greater_than(x, half), "float32"),
        layers.dropout(x, 0.3, is_test=True),
        layers.reduce_mean(x, [2, 3]),
        layers.argmax(x, 1),
        conv(conv(x, 1), 1),
    ]


def network(x):
    y = layers.batch_norm(layers.conv2d(x, 4, 3), act="relu", is_test=True)
    z = layers.leaky_relu(layers.conv2d(y, 4, 1), 0.2)
    return layers.fc(layers.relu(y + z), 3, act="softmax")


def tagger(words, extra):
    hidden = layers.dynamic_gru(layers.fc(layers.embedding(words, [5, 4]), 6), 2)
    return layers.sequence_pool(hidden, "sum") + layers.fc(extra, 2)


def loop(x):
    count = layers.reduce_mean(x)
    index, state = layers.fill_constant([1], "float32", 0), layers.scale(x, 2.0)
    going = layers.less_than(index, count)
    with layers.While(going).block():
        layers.assign(layers.fc(state, 3, act="tanh"), state)
        layers.less_than(layers.increment(index), count, cond=going)
    return layers.tanh(state)


def quantisable(x, ids):
    table = layers.embedding(ids, [5, 5])
    shared = layers.create_parameter([5, 5], x.dtype)
    return [
        layers.fc(conv(x), 4),
        layers.matmul(layers.tanh(layers.matmul(x, shared)), shared),
        table,
    ]


def with_weights(x, w):
    return paddle.cumsum(paddle.nn.functional.conv2d(x, w).tanh(), 1)


def scalars(x):
    return [x.sum(), x.mean(), x.reshape([-1])[2], x.reshape([paddle.shape(x)[1], -1])]


def old_scalars(x):
    return [layers.reduce_sum(x), layers.reduce_mean(x, [0, 1]), layers.reshape(x, [-1])[2]]


ROWS_OF_FIVE = f32((3, 1), 5, low=-20, high=20)
WORDS = i64(ROWS, 1, lod=[[[2, 3]], [[1, 4]]])
EVERYWHERE = [*PHONES, "2.14 x86"]

lite_case(conv_activations, [PICTURE], [*EVERYWHERE, "2.14 arm fp16", "2.12 x86 protobuf"])
lite_case(transposed_convs, [PICTURE], PHONES)
lite_case(residuals, [PICTURE], ["2.12 opencl"])
lite_case(dense_layers, [PICTURES, ROWS_OF_FIVE], EVERYWHERE)
lite_case(linear_layers, [PICTURES, ROWS_OF_FIVE], EVERYWHERE, on="2.6")
lite_case(elementwise_activations, [PICTURE, PICTURE], [*EVERYWHERE, "2.12 opencl,arm"])
lite_case(scales, [PICTURE, PICTURE], PHONES)
lite_case(rewrites, [PICTURE], PHONES)
lite_case(network, [PICTURES], ["2.6 arm", "2.7 arm", "2.6 opencl"])
lite_case(tagger, [WORDS, f32(2, 3)], ["2.6 arm", "2.7 arm", "2.12 arm"])
lite_case(loop, [given([[1, 4.5, 2]], [[0, -1, 0]])], ["2.6 arm", "2.12 arm", "2.14 opencl,arm"])
# The outputs are those of the float weights, which 16 bits hold to 1 part in 65,534.
lite_case(
    quantisable, [PICTURES, i64(3, 1)], ["2.14 arm int16", "2.12 opencl,arm int16"], tolerance=1e-4
)
lite_case(with_weights, [PICTURE, weight(f32(3, 4, 1, 1))], ["2.14 huawei_kirin_npu,arm"], on="2.6")
lite_case(scalars, [f32((2, 1), 3)], ["2.14 x86 run"], on="2.6")
lite_case(old_scalars, [f32((2, 1), 3)], ["2.12 x86 run", "2.14 x86 run"])
