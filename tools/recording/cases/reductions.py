"""Reductions, running totals and norms."""

import numpy as np
import paddle

from recording.inputs import ROWS, boolean, f32, f64, given, i32, i64
from recording.table import case, op, raw

FLUID = "1.8 2.6"
X = f32((2, 3), 3, (4, 5))
ROW = f32((2, 3), 5)
NANS = given([[1, np.nan, 3, 7], [np.nan, np.nan, 2, 0], [4, 6, 5, 9]])
WAYS = [(None, False), (None, True), (1, False), (-1, True), ([0, 2], False), ([2, 0, 1], True)]


def every_way(name, spec, suffix=""):
    def build(x):
        return [getattr(paddle, name)(x, axis=axis, keepdim=keep) for axis, keep in WAYS]

    case(name + suffix, build, spec)


for name in ["sum", "mean", "max", "min", "prod", "amax", "amin", "logsumexp", "std", "var"]:
    every_way(name, X)
for name in ["sum", "max", "min", "prod"]:
    every_way(name, i32((2, 3), 2, 2, low=-2, high=4), "_int")
for name in ["all", "any", "sum"]:
    every_way(name, boolean((2, 3), 2, 2), "_bool")
every_way("count_nonzero", i64((2, 3), 2, 2, high=2))
case("sum_dtype", lambda x, n: [x.sum(1, "float64"), n.sum(dtype="float32")], X, i64(4))
case("sum_to_int", lambda x: x.sum(1, "int64"), X)
case("reduce_0d", lambda x: [x.sum(), x.mean(), x.max(), x.sum(0), x.prod(-1)], f32())
case("reduce_empty", lambda x: [x.sum(0), x.prod(0), x.sum()], f32((0, 2), 3), on="3.3")
case("mean_int", lambda x: x.mean(1), i64(2, 3, low=-9), on="3.3")
case("any_float", lambda x: [paddle.any(x, 1), paddle.all(x, 0)], given([[0, 0], [0, 0.5]]))
case("axis_tensor", lambda x, a: [x.sum(a), x.max(a, True)], X, given([1], [2], dtype="int64"))
case("logsumexp_large", lambda x: paddle.logsumexp(x * 500, 1), ROW)
case("nansum+nanmean", lambda x: [paddle.nansum(x, 1), paddle.nanmean(x, 0)], NANS)
case("median", lambda x: [x.median(), x.median(1), x.median(0, True)], f32(4, 5))
case("quantile", lambda x: [paddle.quantile(x, 0.3, 1), paddle.quantile(x, [0.2, 0.9])], f64(3, 5))
case("nanquantile", lambda x: paddle.nanquantile(x, 0.3, 1), NANS)
case("reduce_as", lambda x, y: paddle.reduce_as(x, y), f32(2, 3, 4), f32(3, 1), on="3.3")
case("cumsum", lambda x: [x.cumsum(), x.cumsum(1), x.cumsum(-1, "float64")], X)
case("cumsum_int", lambda x, y: [x.cumsum(0), y.cumsum()], i32((2, 3), 2), i64())
case("cumprod", lambda x: [x.cumprod(0), x.cumprod(-1)], X)
case("cummax+cummin", lambda x: [x.cummax(1), x.cummin(0, "int32")], given([[1, 3, 3, 2]] * 2))
case("logcumsumexp", lambda x: [paddle.logcumsumexp(x * 60, 1), paddle.logcumsumexp(x)], ROW)
case("trapezoid", lambda x: [paddle.trapezoid(x), paddle.cumulative_trapezoid(x)], f32(2, 5))
case("diff", lambda x: [paddle.diff(x), paddle.diff(x, axis=0)], f32(3, 5))
case("trace", lambda x: [paddle.trace(x), paddle.trace(x, 1, 1, 2), paddle.trace(x, -1, 0, 2)], X)
ORDERS = [2, 1, 3, 0.5, 0, np.inf, -np.inf]
case("p_norm", lambda x: [paddle.linalg.norm(x, p, 1, p == 1) for p in ORDERS], X)
case("norm", lambda x: [x.norm(), x.norm("fro", [1, 2]), x.norm(1, [0, 1]), x.norm(2)], X)
case("dist", lambda x, y: [paddle.dist(x, y, p) for p in ORDERS], ROW, f32(5))
case("cdist", lambda x, y: [paddle.cdist(x, y), paddle.cdist(x, y, 1.0)], f32(3, 4), f32(2, 4))
case("pdist", lambda x: paddle.pdist(x), f32(4, 3), on="3.3")
case("renorm", lambda x: paddle.renorm(x, 2.0, 1, 3.5), f32(2, 3, 4))
case("clip_by_norm", lambda x: [paddle.nn.clip.clip_by_norm(x, n) for n in (1.0, 99.0)], ROW)

case(
    "legacy_reductions",
    lambda x: [
        op(f"reduce_{name}", {"X": x}, dim=dim, keep_dim=keep, reduce_all=everything)
        for name in ("sum", "mean", "max", "min", "prod")
        for dim, keep, everything in [
            ([0], False, True),
            ([0], True, True),
            ([-1, 0], False, False),
        ]
    ],
    X,
    on=FLUID,
)
raw("reduce_only_axis", "reduce_sum", {"X": f32(4)}, dim=[0], on=FLUID)
raw("reduce_ragged", "reduce_sum", {"X": f32(ROWS, 3, lod=[[[2, 1]]])}, dim=[1], on="1.8")
raw("reduce_int_fluid", "reduce_sum", {"X": i32(2, 3)}, dim=[1], on="1.8")
raw("mean_op", "mean", {"X": X}, on=FLUID)
case(
    "cumsum_directions",
    lambda x: [
        op("cumsum", {"X": x}, axis=1, exclusive=exclusive, reverse=reverse)
        for exclusive in (False, True)
        for reverse in (False, True)
    ],
    X,
    on=FLUID,
)
case(
    "cumulative_directions",
    lambda x: [
        paddle._C_ops.cumsum(x, 1, False, True, True),
        paddle._C_ops.cumprod(x, 1, True, False),
        paddle._C_ops.cumprod(x, 1, False, True),
    ],
    X,
    on="3.3",
)
raw("cos_sim", "cos_sim", {"X": ROW, "Y": f32(1, 5)}, "Out XNorm YNorm", on="1.8")
raw("squared_l2_norm", "squared_l2_norm", {"X": X}, on=FLUID)
raw("l1_norm", "l1_norm", {"X": X}, on="1.8")
raw("partial_sum", "partial_sum", {"X": [ROW, ROW]}, start_index=1, length=2, on=FLUID)
raw("partial_sum_to_end", "partial_sum", {"X": [ROW, ROW]}, start_index=2, length=-1)
raw("partial_concat", "partial_concat", {"X": [ROW, ROW]}, start_index=-3, length=2, on=FLUID)
case("nanmedian", lambda x: [paddle.nanmedian(x), paddle.nanmedian(x, 1, True)], NANS, on="3.3")
case(
    "median_lower",
    lambda x, y: [f(v, 1, mode="min") for f in (paddle.median, paddle.nanmedian) for v in (x, y)],
    f32(3, 4),
    NANS,
    on="3.3",
)
raw("l2_normalize", "norm", {"X": X}, "Out -Norm", axis=1, epsilon=0.1, on=FLUID)
case(
    "norms_without_api",
    lambda x: [
        paddle._C_ops.norm(x, 0, 0.1, False)[0],
        paddle._C_ops.l1_norm(x),
        paddle._C_ops.squared_l2_norm(x),
    ],
    ROW,
    on="3.3",
)
case("cumsum_axis_tensor", lambda x, a: x.cumsum(a), X, given([1], [-1], dtype="int64"))
case(
    "vector_norm+matrix_norm",
    lambda x: [
        paddle.linalg.vector_norm(x, 3, [0, 2]),
        paddle.linalg.vector_norm(x, 1, keepdim=True),
        [paddle.linalg.matrix_norm(x, p) for p in ("fro", 1, -np.inf)],
    ],
    f32(2, 3, 4),
    on="3.3",
)
