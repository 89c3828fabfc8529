"""Ops that make tensors: constants, ramps and random draws."""

import numpy as np
import paddle

from recording.inputs import ROWS, f32, given, i32, i64
from recording.table import case, op, raw

FLUID = "1.8 2.6"
X = f32((2, 3), 4)
SHAPE = given([2, 3], [1, 4], dtype="int32")
MANY = [4000]
RANDOM = {"random": True}

case(
    "full",
    lambda: [
        paddle.full([2, 3], 1.5),
        paddle.full([], 7, "int32"),
        paddle.full([2], 2**40 + 1, "int64"),
        paddle.full([1], 0.1, "float64"),
        paddle.full([2], True, "bool"),
        paddle.full([2], float("-inf")),
        paddle.full([1], -2.7, "int64"),
        paddle.zeros([0, 2]),
        paddle.ones([2], "float16"),
    ],
)
case(
    "full_tensor",
    lambda s, v: [paddle.full(s, 2.0), paddle.full([s[0], 2], v, "int64")],
    SHAPE,
    i64(1),
)
case(
    "full_like",
    lambda x: [
        paddle.full_like(x, 2.5),
        paddle.zeros_like(x, "int64"),
        paddle.ones_like(x, "bool"),
    ],
    X,
)
case(
    "empty",
    lambda x, s: [
        paddle.shape(e) for e in (paddle.empty([2, 3]), paddle.empty(s), paddle.empty_like(x))
    ],
    X,
    SHAPE,
)
case(
    "assign_value",
    lambda: [
        paddle.assign(np.array([[1.5, -2], [0, 3]], dtype))
        for dtype in ("float32", "int32", "int64", "bool")
    ],
)
case("to_tensor", lambda x: [x + paddle.to_tensor([1.0, 2, 3, 4]), paddle.to_tensor(3)], X)
case("eye", lambda: [paddle.eye(3), paddle.eye(2, 4, "int64")])
case("eye_tensor", lambda s: paddle.eye(s[0], s[1]), SHAPE, on="3.3")
case(
    "linspace",
    lambda: [
        paddle.linspace(0, 1, 7),
        paddle.linspace(2, 5, 1),
        paddle.linspace(9, -3, 6, "int32"),
    ],
)
case(
    "linspace_tensor",
    lambda a, b, n: paddle.linspace(a, b, n),
    f32(1),
    f32(1),
    given([4], [9], dtype="int32"),
)
case("logspace", lambda: paddle.logspace(0, 3, 5, 2.0))
case(
    "tril_indices+triu_indices",
    lambda: [paddle.tril_indices(3, 4, -1), paddle.triu_indices(3, 4, 1)],
)
case(
    "uniform+rand",
    lambda: [paddle.uniform(MANY, min=-3, max=5), paddle.rand(MANY, "float64")],
    **RANDOM,
)
case("normal+randn", lambda: [paddle.normal(2.0, 3.0, MANY), paddle.randn([40, 100])], **RANDOM)
case("random_shape", lambda s: [paddle.randn(s * 30), paddle.rand([s[1], 900])], SHAPE, **RANDOM)
case(
    "randint", lambda: [paddle.randint(-2, 3, MANY), paddle.randint(0, 2, MANY, "int32")], **RANDOM
)
case("randperm", lambda: paddle.randperm(20).sort())
case("bernoulli", lambda p: paddle.bernoulli(p.tile(MANY)), given([0.2]), **RANDOM)
case(
    "multinomial", lambda p: paddle.multinomial(p, 2000, True), given([[1, 0, 3, 6]] * 2), **RANDOM
)
case(
    "multinomial_once",
    lambda p: paddle.multinomial(p.tile([2000, 1]), 2),
    given([[1, 0, 3, 9]]),
    **RANDOM,
)
case(
    "truncated_normal",
    lambda: paddle._C_ops.truncated_gaussian_random(
        MANY, 1.0, 2.0, 0, -3.0, 5.0, paddle.pir.core.DataType.FLOAT32, paddle.CPUPlace()
    ),
    on="3.3",
    **RANDOM,
)

raw(
    "fill_constant_fluid",
    "fill_constant",
    {},
    shape=[2],
    dtype=3,
    value=1.0,
    str_value="77",
    on="1.8",
)
raw(
    "fill_like_batch",
    "fill_constant_batch_size_like",
    {"Input": X},
    shape=[3, -1],
    dtype=5,
    value=2.0,
    input_dim_idx=0,
    output_dim_idx=1,
    on=FLUID,
)
RAGGED = f32(ROWS, 2, lod=[[[2, 1]], [[1, 3, 1]]])
raw(
    "fill_like_sequences",
    "fill_constant_batch_size_like",
    {"Input": RAGGED},
    shape=[-1, 3],
    dtype=5,
    value=2.0,
    on=FLUID,
)
case(
    "fill_like_batch_pir",
    lambda x: paddle._C_ops.full_batch_size_like(x, [-1, 2], x.dtype, 3.0, 0, 0, paddle.CPUPlace()),
    X,
    on="3.3",
)
case(
    "fill_like_ragged",
    lambda x: [op("fill_zeros_like", {"X": x}), op("fill_any_like", {"X": x}, value=3.0)],
    RAGGED,
    on=FLUID,
)
raw(
    "assign_value_fluid",
    "assign_value",
    {},
    "Out:int32",
    shape=[2],
    dtype=2,
    int32_values=[4, -1],
    on="1.8",
)
raw("linspace_fluid", "linspace", {"Start": f32(1), "Stop": f32(1), "Num": i32(1, low=3)}, on="1.8")
case(
    "random_fluid",
    lambda x: [
        op("uniform_random", {}, shape=MANY, min=1.0, max=2.0, dtype=5),
        op("gaussian_random", {}, shape=MANY, mean=1.0, std=2.0, dtype=5),
        op("truncated_gaussian_random", {}, shape=MANY, mean=1.0, std=2.0, dtype=5),
        op("uniform_random_batch_size_like", {"Input": x}, shape=[-1, 2000], min=1.0, max=2.0),
        op("gaussian_random_batch_size_like", {"Input": x}, shape=[-1, 2000], mean=1.0, std=2.0),
    ],
    X,
    on="1.8",
    **RANDOM,
)
raw(
    "sampling_id",
    "sampling_id",
    {"X": given([[0.1, 0.6, 0.3]] * 2000)},
    "Out:int64",
    on="1.8",
    options=RANDOM,
    seed=1,
)
case(
    "rand_like+randn_like+randint_like+log_normal",
    lambda x: [
        paddle.rand_like(x.tile([1, 500])),
        paddle.randn_like(x.tile([1, 500])),
        paddle.randint_like(x.tile([1, 500]), 0, 4),
        paddle.log_normal(0.5, 0.3, MANY),
    ],
    X,
    on="3.3",
    **RANDOM,
)
raw(
    "uniform_diagonal",
    "uniform_random",
    {},
    shape=[3, 4],
    min=2.0,
    max=2.000001,
    diag_num=3,
    diag_step=4,
    diag_val=5.0,
    dtype=5,
    on=FLUID,
)
case(
    "refill",
    lambda x: paddle._C_ops.full_(x * 2, [2, 4], 3.0, x.dtype, paddle.CPUPlace()),
    f32(2, 4),
    on="3.3",
)
case(
    "assign_value_pir",
    lambda: paddle._C_ops.assign_value([2], paddle.int32, [3, 4], paddle.CPUPlace()),
    on="3.3",
)
case("full_limits", lambda: [paddle.full([1], np.iinfo(t).max, t) for t in ("int32", "uint8")])
case(
    "range",
    lambda: [paddle.range(0, 4), paddle.range(5, 0, -2), paddle.range(0, 1, 0.25)],
    on="3.3",
)
case("standard_normal", lambda: paddle.standard_normal(MANY), **RANDOM)
