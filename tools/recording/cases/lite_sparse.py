"""Pruned 1x1 convolutions, which Lite packs in several ways."""

import numpy as np
import paddle

from recording.inputs import f32, given, weight
from recording.lite import lite_case
from recording.quantized import CONV, bounds, frozen, linear, stored
from recording.table import op


def scattered(rows, columns, seed=0):
    """Four weights in five are zero, and so are the first, the last and one other row."""
    random = np.random.RandomState(seed)
    kept = random.rand(rows, columns) < 0.2
    kept[[0, 3, -1]] = False
    return (random.randint(-127, 128, (rows, columns)) * kept)[..., None, None]


def paired(rows, columns, seed=0):
    """Each two rows keep the same columns. An odd last row is on its own."""
    random = np.random.RandomState(seed)
    kept = np.repeat(random.rand(rows, columns) < 0.25, 2, axis=0)[:rows]
    kept[2:4] = False
    return (random.randint(1, 128, (rows, columns)) * kept)[..., None, None]


def regular(rows, columns):
    """Every fourth channel, so the steps between channels alone do not tell their unit."""
    numbers = np.zeros((rows, columns, 1, 1))
    numbers[:, 1 : columns // 2 : 4] = np.random.rand(rows, columns // 8, 1, 1) * 99
    numbers[::3, 1] = 0
    return numbers


def layer(x, numbers, biased=True):
    y = paddle.nn.functional.conv2d(x, stored(numbers / 64))
    return with_bias(y, bounds(len(numbers))) if biased else y


def with_bias(y, bias):
    return op("elementwise_add", {"X": y, "Y": bias}, axis=1)


def pruned(x):
    y = paddle.nn.functional.relu(layer(x, scattered(14, 12)))
    y = paddle.nn.functional.leaky_relu(layer(y, paired(11, 14)), 0.3)
    y = paddle.nn.functional.tanh(layer(y, paired(12, 11, seed=1)))
    y = paddle.nn.functional.hardsigmoid(layer(y, scattered(12, 12, seed=1)))
    return layer(y, scattered(12, 12, seed=2), biased=False) + x


def pruned_any_size(x):
    return pruned(x)


def pruned_any_width(x):
    return pruned(x)


def pruned_regularly(x):
    one_channel = np.zeros((5, 24, 1, 1))
    one_channel[1:4, 7] = 40
    y = layer(x, regular(24, 24))
    return [layer(y, regular(7, 24)), layer(y, one_channel)]


def pruned_regularly_any_size(x):
    return pruned_regularly(x)


def pruned_int8(x, *integers):
    for numbers, bound in zip(integers, (2, 4, 4)):
        filters = linear(numbers, bounds(numbers.shape[0]), 0, quantise=False)
        y = paddle.nn.functional.conv2d(linear(x, stored([bound]), -1), filters)
        x = paddle.nn.functional.relu(with_bias(y, bounds(numbers.shape[0])))
    return x


def pruned_frozen(x):
    y = frozen(x, 2, "conv2d", CONV, stored(scattered(14, 12)), 14)
    y = paddle.nn.functional.relu(with_bias(y, bounds(14)))
    return frozen(y, 4, "conv2d", CONV, stored(paired(11, 14)), 11)


RELEASES = [f"{release} arm sparse" for release in ("2.10", "2.11", "2.12", "2.14")]
NEWEST = RELEASES[-1]
PICTURE = f32(1, 12, 3, 2)
INTEGERS = [
    weight(given(numbers, dtype="int8"))
    for numbers in (scattered(14, 12), paired(11, 14), scattered(9, 11, seed=1))
]
FORMS = [f"{NEWEST} {flag}" for flag in ("fp16", "int8", "protobuf")]

lite_case(pruned, [PICTURE], RELEASES + FORMS, on="2.6")
lite_case(pruned_any_size, [f32((1, 2), 12, (3, 2), (2, 5))], [NEWEST], on="2.6")
lite_case(pruned_any_width, [f32(1, 12, 3, (2, 5))], [NEWEST], on="2.6")
lite_case(pruned_regularly, [f32(2, 24, 2, 3)], [NEWEST], on="2.6")
lite_case(pruned_regularly_any_size, [f32(1, 24, (3, 2), (2, 5))], [NEWEST], on="2.6")
lite_case(pruned_int8, [PICTURE, *INTEGERS], RELEASES[2:], on="2.6")
lite_case(pruned_frozen, [PICTURE], RELEASES, on="2.6")
