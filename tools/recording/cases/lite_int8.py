"""Quantised models that Lite turns into true int8 kernels."""

import numpy as np
import paddle

from recording.inputs import f32, i8, weight
from recording.lite import lite_case
from recording.quantized import CONV, bounds, frozen, linear, stored
from recording.table import op


def whole_numbers(*dims):
    return stored(np.random.randint(-127, 128, dims))


def frozen_network(x):
    y = frozen(x, 2, "conv2d", CONV, whole_numbers(4, 3, 3, 3), 4)
    y = op("relu", {"X": op("elementwise_add", {"X": y, "Y": bounds(4)}, axis=1)})
    y = frozen(y, 5, "depthwise_conv2d", CONV, whole_numbers(4, 1, 3, 3), 4, groups=4)
    y = frozen(y, 6, "conv2d", CONV, whole_numbers(2, 4, 1, 1), 2)
    y = frozen(y, 6, "mul", ("X", "Y", "Out"), whole_numbers(8, 3), 3)
    return op("elementwise_add", {"X": y, "Y": bounds(3)}, axis=1)


def one_scale_network(x):
    y = op("relu", {"X": frozen(x, 2, "conv2d", CONV, whole_numbers(2, 3, 3, 3), None)})
    y = frozen(y, 5, "mul", ("X", "Y", "Out"), whole_numbers(32, 3), None)
    return op("elementwise_add", {"X": y, "Y": bounds(3)}, axis=1)


def linear_network(x, *integers):
    def weights(axis, index):
        return linear(integers[index], bounds(integers[index].shape[axis]), axis, quantise=False)

    def activation(y, bound):
        return linear(y, stored([bound]), -1)

    functional = paddle.nn.functional
    y = functional.relu(functional.conv2d(activation(x, 2), weights(0, 0)))
    y = functional.conv2d(activation(y, 5), weights(0, 1))
    rows = y.reshape([1, 32])
    z = paddle.matmul(activation(rows, 4), weights(1, 2)) + bounds(5)
    return [paddle.matmul(activation(z, 9), weights(1, 3)), y]


PICTURE = [f32(1, 3, 6, 6)]
lite_case(frozen_network, PICTURE, ["2.12 arm", "2.14 arm", "2.14 x86"])
lite_case(one_scale_network, PICTURE, ["2.6 arm", "2.7 arm"])
INTEGERS = [
    weight(i8(*dims, low=-127, high=128)) for dims in ((4, 3, 3, 3), (2, 4, 1, 1), (32, 5), (5, 3))
]
lite_case(linear_network, PICTURE + INTEGERS, ["2.14 arm"], on="2.6")
