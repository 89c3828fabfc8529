"""Sorting and searching."""

import numpy as np
import paddle

from recording.inputs import ROWS, boolean, f32, given, i32, i64
from recording.table import case, op, raw

FLUID = "1.8 2.6"
X = f32((2, 3), 3, (4, 6))
TIES = given([[1, 3, 3, 0, 1, 3], [2, 2, 2, 2, 2, 2], [0, -1, 5, -1, 5, 4]])
REPEATS = i64((7, 12), low=-2, high=4)
SORTED = given([-1, 0, 0, 1.5])

for name in ("argmax", "argmin"):
    case(
        name,
        lambda x, ties, f=name: [
            getattr(paddle, f)(x),
            getattr(paddle, f)(x, keepdim=True),
            getattr(paddle, f)(x, 1, True),
            getattr(paddle, f)(x, -1, dtype="int32"),
            getattr(paddle, f)(ties, 1),
            getattr(paddle, f)(x[0, 0], 0),
        ],
        X,
        TIES,
    )
case("topk", lambda x: [x.topk(3), x.topk(2, 1, False), x.topk(1, 0)], X)
case("topk_tensor", lambda x, k: x.topk(k), X, given([2], [4], dtype="int32"))
case("topk_nan", lambda x: [x.topk(2), x.topk(2, largest=False)], given([1, np.nan, 3, -np.inf]))
case("argsort+sort", lambda x: [x.argsort(), x.argsort(1, True), x.sort(0), x.sort(-1, True)], X)
case("argsort_ties", lambda x: [x.argsort(stable=True), x.argsort(-1, True, True)], TIES, on="3.3")
case("sort_0d", lambda x: [x.sort(), x.argsort(), x.topk(1), x.argmax()], f32())
case("kthvalue", lambda x: [x.kthvalue(2), x.kthvalue(1, 1, True)], X)
case("mode", lambda x: [paddle.mode(x), paddle.mode(x, 0, True)], TIES)
case(
    "nonzero", lambda x, m: [x.nonzero(), m.nonzero(), m.nonzero(True)], REPEATS, boolean((2, 3), 3)
)
case("nonzero_none", lambda x: paddle.nonzero(x), given([[0, 0]]))
case(
    "unique",
    lambda x: [x.unique(), x.unique(True, True, True), x.unique(False, True, dtype="int32")],
    REPEATS,
)
case("unique_flattens", lambda x: x.unique(True, True, True), TIES)
case("unique_axis", lambda x: [x.unique(True, True, True, a) for a in (0, 1)], i32(6, 3, high=2))
case("unique_consecutive", lambda x: paddle.unique_consecutive(x, True, True), REPEATS)
case(
    "unique_consecutive_axis",
    lambda x: paddle.unique_consecutive(x, True, True, 0),
    i32(8, 2, high=2),
)
case(
    "searchsorted",
    lambda s, v: [paddle.searchsorted(s, v), paddle.searchsorted(s, v, True, True)],
    SORTED,
    TIES,
)
case("searchsorted_rows", lambda s, v: paddle.searchsorted(s.sort(), v), f32(3, 5), TIES)
case("bucketize", lambda x, s: paddle.bucketize(x, s), X, SORTED)
case(
    "bincount",
    lambda x, w: [x.bincount(), x.bincount(w), x.bincount(minlength=9)],
    i64((6, 9)),
    f32((6, 9)),
)
case("histogram", lambda x: [paddle.histogram(x, 4, -1, 1), paddle.histogram(x, 5)], X)
case("isin", lambda x, y: paddle.isin(x, y), i64(6), i64(2), on="3.3")

raw(
    "top_k",
    "top_k",
    {"X": f32(ROWS, 4, lod=[[[1, 1], [2, 1]]])},
    "Out Indices:int64",
    k=2,
    on=FLUID,
)
raw(
    "top_k_tensor", "top_k", {"X": X, "K": given([3], dtype="int32")}, "Out Indices:int64", on="1.8"
)
case(
    "arg_max_fluid",
    lambda x, y: [op("arg_max", {"X": v}, "Out:int64", axis=-1) for v in (x, y)],
    X,
    f32(4),
    on="1.8",
)
raw("unique_fluid", "unique", {"X": REPEATS}, "Out Index:int32", dtype=2, on=FLUID)
raw(
    "unique_with_counts", "unique_with_counts", {"X": REPEATS}, "Out Index Count", dtype=3, on="1.8"
)
# Which of several equal elements Paddle picks is left to the C++ library.
case(
    "topk_ties",
    lambda x, n: [x.topk(4)[0], x.topk(3, largest=False)[0], n.topk(3)[0]],
    TIES,
    REPEATS,
)
case(
    "argmax_axis_tensor",
    lambda x, a: [x.argmax(a), x.argmin(a, True)],
    X,
    given([1], [2], dtype="int64"),
)
case("msort+argwhere", lambda x, n: [paddle.msort(x), paddle.argwhere(n)], X, REPEATS, on="3.3")
case(
    "histogram_weighted",
    lambda x, w: [
        paddle.histogram(x, 4, -1, 1, w),
        paddle.histogram(x, 3, density=True),
    ],
    f32(20),
    f32(20, low=0),
    on="3.3",
)
case("rank_0d", lambda x: [x.kthvalue(1), paddle.mode(x), x.cummax(0)], f32())
case("unique_unsorted", lambda x: paddle.unique(x, sorted=False), REPEATS, on="3.3")
case("histogramdd", lambda x: paddle.histogramdd(x, 2)[0], f32(9, 2), on="3.3")
