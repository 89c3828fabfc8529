"""Reading and writing parts of a tensor."""

import numpy as np
import paddle

from recording.inputs import ROWS, boolean, f32, given, i32, i64, weight
from recording.table import case, op, raw

FLUID = "1.8 2.6"
X = f32((3, 4), 5, 4)
ROW = f32((3, 4), 5)
FIXED = f32(3, 5)
AT = np.s_


def ints(*samples, dtype="int64"):
    return given(*samples, dtype=dtype)


def assigned(x, index, value):
    return paddle.static.setitem(x.clone(), index, value)


BASIC = [AT[1], AT[-1], AT[1:], AT[:, 1:-1], AT[..., 2], AT[1, 2, 3], AT[:, -9:99]]
STEPPED = [AT[::2], AT[::-1], AT[:, 3:0:-2], AT[:, -1:-9:-1, 1::2], AT[1, ::-2], AT[:, :1:-1]]
WIDENED = [AT[None], AT[:, None, 1], AT[..., None], AT[None, 1, ..., None, ::2]]
FANCY = [
    AT[[2, 0]],
    AT[:, [1, 1, 4]],
    AT[[0, 1], [2, 3]],
    AT[[0, 1], :, [2, 3]],
    AT[1:, [0, 2], 1],
]
for label, indices in [("basic", BASIC), ("stepped", STEPPED), ("none", WIDENED), ("lists", FANCY)]:
    case(f"getitem_{label}", lambda x, indices=indices: [x[i] for i in indices], X)
    case(f"setitem_{label}", lambda x, indices=indices: [assigned(x, i, 7.5) for i in indices], X)
case("getitem_scalar_tensor", lambda x, i: [x[i], x[:, i:], x[:, :i]], X, ints(1, 2))
case("getitem_negative_tensor", lambda x, i: [x[i], x[:, i], x[:, i:]], X, ints(-1, -2))
case("getitem_mask", lambda x, m: [x[m], x[x > 0]], X, boolean((3, 4)))
case("getitem_inner_mask", lambda x, m: x[:, m], X, given([1, 0, 1, 1, 0], dtype="bool"))
case(
    "setitem_values",
    lambda x, v: [assigned(x, i, v) for i in (AT[1], AT[:, ::-2], AT[-2:, 1])],
    X,
    f32(4),
)
case("setitem_block", lambda x, v: assigned(x, AT[-3:-1, 4:0:-2], v), X, f32(2, 2, 4))
case("setitem_column", lambda x, v: assigned(x, AT[:, 1], v), ROW, f32((3, 4)))
case("setitem_leading_ones", lambda x, v: assigned(x, AT[1], v), ROW, f32(1, 1, 5))
case("setitem_none_value", lambda x, v: assigned(x, AT[:, None, 1], v), ROW, f32((3, 4), 1))
case("setitem_array", lambda x: assigned(x, AT[0, 1:4], np.float32([1, 2, 3])), ROW)
case(
    "setitem_types",
    lambda x, b: [assigned(x, AT[1:], -4), assigned(b, 0, True)],
    i32(3),
    boolean(3),
)
case("setitem_tensor", lambda x, i, v: assigned(x, i, v), ROW, ints([2, 0]), f32(2, 5))
case(
    "setitem_mask",
    lambda x, m: [assigned(x, m, 3.0), assigned(x, x > 0, 0.0)],
    ROW,
    boolean((3, 4)),
)


def in_place(x, v):
    y = x * 2
    y[0] = 1
    y[1:, ::2] = v
    y[-1] += 3
    return y


case("setitem_traced", in_place, ROW, f32(3), to_static=True)
case(
    "slice",
    lambda x, s: paddle.slice(x, [0, -1], s, [9, -1]),
    X,
    ints([1, 0], [-2, 2], dtype="int32"),
)
case("strided_slice", lambda x: paddle.strided_slice(x, [1, 2], [-1, 0], [-6, 9], [-2, 3]), X)
case("strided_slice_to_minus_one", lambda x: paddle.strided_slice(x, [1], [3], [-1], [-1]), X)
case(
    "strided_slice_tensor",
    lambda x, s, e, t: paddle.strided_slice(x, [1], s, e, t),
    X,
    *[ints(a, b, dtype="int32") for a, b in [([0], [4]), ([4], [0]), ([2], [-1])]],
)
case(
    "slice_scatter",
    lambda x, v: paddle.slice_scatter(x, v, [1], [0], [4], [2]),
    FIXED,
    f32(3, 2),
    on="3.3",
)
case("select_scatter", lambda x, v: paddle.select_scatter(x, v, 1, 2), FIXED, f32(3))
case("diagonal_scatter", lambda x, v: paddle.diagonal_scatter(x, v, 1), FIXED, f32(3))
case("gather", lambda x, i: [paddle.gather(x, i, a) for a in (0, 1, 2)], X, i32((2, 5), high=3))
case(
    "gather_0d+column", lambda x, i, j: [x.gather(i, 1), x.gather(j)], X, ints(2), ints([[1], [0]])
)
case("gather_axis_tensor", lambda x, i, a: x.gather(i, a), X, ints([2, 0]), ints([1], [2]))
case(
    "gather_nd",
    lambda x, *i: [x.gather_nd(j) for j in i],
    X,
    i64(2, 1, high=3),
    i32(2, 2, 3, high=3),
    i64(2, high=3),
)
case(
    "index_select", lambda x, i: [x.index_select(i), x.index_select(i, -1)], X, i64((2, 5), high=3)
)
case("index_sample", lambda x, i: paddle.index_sample(x, i), ROW, i32((3, 4), 2))
case(
    "take",
    lambda x, i: [paddle.take(x, i, m) for m in ("wrap", "clip")],
    FIXED,
    i64(4, low=-30, high=30),
)
case(
    "take_along_axis",
    lambda x, i: [x.take_along_axis(i, 1), x.take_along_axis(i[:1], 0)],
    FIXED,
    i64(3, 5, high=3),
)
case("take_along_axis_dynamic", lambda x, i: x.take_along_axis(i, -1), ROW, i64((3, 4), 2))
case(
    "take_along_axis_smaller", lambda x, i: paddle.take_along_axis(x, i, 1, False), FIXED, i64(2, 2)
)
COLUMNS = ints([[0, 0, 3], [1, 4, 2], [2, 2, 2]])
case(
    "put_along_axis",
    lambda x, i, v: [x.put_along_axis(i, v, 1, r) for r in ("assign", "add", "mul")],
    FIXED,
    COLUMNS,
    f32(3, 3),
)
case(
    "put_along_axis_reductions",
    lambda x, i, v: [
        paddle.put_along_axis(x, i, v, 1, reduce, include_self, False)
        for reduce in ("add", "mul", "mean", "amax", "amin")
        for include_self in (True, False)
    ],
    FIXED,
    COLUMNS,
    f32(3, 3),
)
case(
    "scatter",
    lambda x, i, u: [x.scatter(i, u), x.scatter(i, u, False)],
    ROW,
    ints([2, 0, 2]),
    f32(3, 5),
)
case("scatter_0d", lambda x, i, u: x.scatter(i, u), ROW, ints(1), f32(5))
case(
    "scatter_nd_add",
    lambda x, i, u: paddle.scatter_nd_add(x, i, u),
    X,
    i64(6, 2, high=2),
    f32(6, 4),
)
case("scatter_nd", lambda i, u: paddle.scatter_nd(i, u, [3, 2]), i32(4, 1, high=3), f32(4, 2))
case(
    "index_add", lambda x, i, v: paddle.index_add(x, i, 1, v), ROW, ints([1, 4, 1]), f32((3, 4), 3)
)
case("index_fill", lambda x, i: paddle.index_fill(x, i, 1, -1.0), FIXED, ints([1, 4]))
case(
    "index_put",
    lambda x, i, j, v: [paddle.index_put(x, (i, j), v, a) for a in (False, True)],
    X,
    ints([0, 2, -1]),
    ints([1, 3, 0]),
    f32(4),
)
case("index_put_mask", lambda x, m, v: paddle.index_put(x, (m,), v), X, boolean((3, 4), 5), f32(4))
case("masked_select", lambda x, m: paddle.masked_select(x, m), ROW, boolean((3, 4), 5))
case("masked_select_wide", lambda x, m: paddle.masked_select(x, m), FIXED, boolean(5))
case(
    "masked_scatter",
    lambda x, m, v: paddle.masked_scatter(x, m, v),
    FIXED,
    boolean(3, 5),
    f32(15),
    on="3.3",
)
case("multiplex", lambda x, y, i: paddle.multiplex([x, y], i), ROW, ROW, i32((3, 4), 1, high=2))
case("shard_index", lambda i: paddle.shard_index(i, 20, 3, 1), i64(9, 1, high=20))
IDS, TABLE = i64((2, 3), 4, high=6), weight(f32(6, 3))
case(
    "embedding",
    lambda i, w: [paddle.nn.functional.embedding(i, w, p) for p in (None, 2, -1)],
    IDS,
    TABLE,
)
case("one_hot", lambda i, j: [paddle.nn.functional.one_hot(x, 6) for x in (i, j)], IDS, i32())
case(
    "one_hot_tensor",
    lambda i, n: paddle.nn.functional.one_hot(i, n),
    IDS,
    ints([6], [8], dtype="int32"),
)

WORDS = i64(ROWS, 1, high=6, lod=[[[2, 4]], [[1, 3, 1]]])
raw("lookup_table", "lookup_table", {"W": TABLE, "Ids": WORDS}, padding_idx=2, on=FLUID)
raw("lookup_table_v2", "lookup_table_v2", {"W": TABLE, "Ids": WORDS}, on=FLUID)
raw("one_hot_fluid", "one_hot", {"X": WORDS}, "Out:float32", depth=6, on="1.8")
raw(
    "one_hot_beyond",
    "one_hot",
    {"X": WORDS},
    "Out:float32",
    depth=3,
    allow_out_of_range=True,
    on="1.8",
)
raw(
    "slice_to_one",
    "slice",
    {"Input": f32(4)},
    axes=[0],
    starts=[1],
    ends=[2],
    decrease_axis=[0],
    on=FLUID,
)
raw("gather_fluid", "gather", {"X": X, "Index": i32(4, 1, high=3)}, on="1.8")
case(
    "strided_slice_fluid",
    lambda x: [
        op(
            "strided_slice",
            {"Input": x},
            axes=[1],
            starts=[a],
            ends=[b],
            strides=[c],
            infer_flags=[1],
        )
        for a, b, c in [(0, 5, 2), (4, 0, -1), (-1, -4, -2), (1, 99, 3)]
    ],
    X,
    on=FLUID,
)
case(
    "setitem_at_tensor",
    lambda x, i: [assigned(x, i, 1.0), assigned(x, AT[:, i:], 2.0)],
    X,
    ints(1, 2),
)
case(
    "put_along_axis_scalar", lambda x, i: x.put_along_axis(i, 9.0, 0), FIXED, ints([[2]]), on="3.3"
)
case(
    "negative_indices",
    lambda x, i: [x[:, [1, -1]], x.gather(i, -1), x.index_select(i), x[:, 3:1]],
    X,
    ints([-1, 0]),
    on="3.3",
)
case(
    "scatter_add+scatter_reduce+take_along_dim",
    lambda x, i, v: [
        paddle.scatter_add(x, 1, i, v),
        paddle.scatter_reduce(x, 1, i, v, "amax"),
        paddle.take_along_dim(x, i, 1),
    ],
    FIXED,
    COLUMNS,
    f32(3, 3),
    on="3.3",
)
case("setitem_backwards", lambda x: assigned(x, AT[:, 3:-1:-1], 7.5), X)
case(
    "getitem_tensor",
    lambda x, i: [x[i], x[:, i]],
    f32(3, 5, 4),
    i64(2, 2, high=3),
)
case("getitem_tensors", lambda x, i: [x[i, i], x[..., i]], X, i64((2, 1), 2, high=3), on="3.3")


def assigned_in_loop(x):
    y = x * 1
    for i in range(paddle.shape(x)[0]):
        y[i] = y[i] * 2 + y[0]
    return y


case("setitem_in_loop", assigned_in_loop, ROW, to_static=True)
