"""Weights that are stored in bfloat16, and ops that compute in it."""

import numpy as np
import paddle

from recording.inputs import f32, given, i64
from recording.table import case

# Ties, their neighbours, the ends of the range, and numbers beside a power of two.
AWKWARD = given(
    [1.00390625, 1.01171875, 1.0039064, -1.007, 0, 1.9999999, 2.0000002, 255.5, 1e-30, 257, 0.1],
    [np.inf, -np.inf, np.nan, 3.4e38, -3.39e38, 1.5, 3e38, 1e-38, 0.49999997, -0.0, 7],
)


def narrow(x):
    return x.astype("bfloat16")


def wide(*results):
    return [result.astype("float32") for result in results]


def stored(*dims):
    uniform = paddle.nn.initializer.Uniform(-2, 2)
    return paddle.create_parameter(dims, "bfloat16", default_initializer=uniform)


def rounding(x):
    (y,) = wide(narrow(x))
    return [y, y > x, y < x]


def arithmetic(x, y):
    x, y = narrow(x), narrow(y)
    z = (x * y - stored(4)) * paddle.full([1], 0.1, "bfloat16")
    return [*wide(z, paddle.maximum(x, y), (z * z).log(), z * paddle.full_like(z, 0.3)), x < y]


def movement(x):
    x = narrow(x)
    left, right = paddle.concat([x, stored(1, 4)]).split(2, axis=1)
    return wide(paddle.stack([left, right]).transpose([2, 0, 1]).reshape([2, -1]), x[:, 1:3])


case("weight", lambda x: x @ wide(stored(4, 3))[0] + wide(stored(3))[0], f32((2, 3), 4))
case("embedding", lambda ids: wide(paddle.nn.functional.embedding(ids, stored(5, 3))), i64((2, 3)))
case("rounding", rounding, AWKWARD, tolerance=0)
case(
    "from_other_types",
    lambda n, x: wide(narrow(n), narrow(x)),
    i64(9, high=5000),
    f32(),
    tolerance=0,
)
case("arithmetic", arithmetic, f32((2, 9), 4), f32(4))
case("movement", movement, f32((2, 3), 4))
