"""Ops that rearrange, repeat or measure a tensor."""

import paddle

from recording.inputs import ROWS, boolean, f32, given, i64
from recording.table import case, op, raw

FLUID = "1.8 2.6"
X = f32((2, 3), 3, 4)
FIXED = f32(2, 3, 4)
ONES = f32((2, 3), 1, 3, 1)
RAGGED = f32(ROWS, 6, lod=[[[2, 1]], [[1, 3, 1]]])


def ints(*samples, dtype="int32"):
    return given(*samples, dtype=dtype)


def with_xshape(op_type, slots, **attrs):
    return op(op_type, slots, "Out -XShape" if op_type.endswith("2") else "Out", **attrs)


case("reshape", lambda x: [x.reshape(s) for s in ([0, -1], [-1], [-1, 0, 2, 2], [1, -1, 6])], X)
case("reshape_0d", lambda x, y: [x.reshape([]), y.reshape([1, 1]), y.reshape([-1])], f32(1), f32())
case("reshape_tensor", lambda x, s: x.reshape(s), X, ints([0, 12], [-1, 2]))
case("reshape_by_shape", lambda x: x.reshape([4, paddle.shape(x)[0], -1]), X)
case("transpose", lambda x: [x.transpose([2, 0, 1]), x.transpose([0, -1, 1]), x.T], X)
case("t+moveaxis+rot90", lambda x: [x[0].t(), x.moveaxis(0, 2), paddle.rot90(x, 3, [1, 2])], X)
case("squeeze_0d", lambda x, y: [x.squeeze(0), y.squeeze()], f32(1), f32())
case("squeeze_tensor", lambda x, a: paddle.squeeze(x, a), ONES, ints([1], [3]))
case("unsqueeze", lambda x: [x.unsqueeze(a) for a in (0, -1, [1, 3], [2, 0], [-1, -1], [0, 0])], X)
case("unsqueeze_tensor", lambda x, a: [x.unsqueeze(a), x.unsqueeze([a, 0])], X, ints([1], [3]))
case("flatten", lambda x, y: [x.flatten(), x.flatten(1), x.flatten(0, -2), y.flatten()], X, f32())
case("unflatten", lambda x: paddle.unflatten(x, 2, [2, 2]), FIXED)
case("atleast", lambda x: [paddle.atleast_1d(x), paddle.atleast_2d(x), paddle.atleast_3d(x)], f32())
case("shape+numel+rank", lambda x: [paddle.shape(x), paddle.numel(x), paddle.rank(x)], X)
case("shape_32", lambda x: paddle._C_ops.shape(x), X, on="3.3")
case(
    "split", lambda x: [x.split(2, -1), x.split([1, -1, 1], 2), x.split([1, -1]), x.chunk(3, 1)], X
)
case(
    "split_tensor",
    lambda x, a, n: [x.split(2, a), x.split([n, -1], 2)],
    FIXED,
    ints([2]),
    ints([1]),
)
case("tensor_split", lambda x: [paddle.tensor_split(x, 3, 2), paddle.vsplit(x, 2)], FIXED, on="3.3")
case("hsplit+dsplit", lambda x: [paddle.hsplit(x, [1]), paddle.dsplit(x, 2)], FIXED, on="3.3")
case("stack", lambda x, y: [paddle.stack([x, y, x], a) for a in (0, 2, -1)], X, X)
case("stack_0d", lambda x, y: [paddle.stack([x, y]), paddle.stack([x])], i64(), i64())
case(
    "hstack+vstack+dstack+column_stack+row_stack",
    lambda x: [getattr(paddle, f"{n}stack")([x, x]) for n in ("h", "v", "d", "column_", "row_")],
    f32(2, 3),
    on="3.3",
)
case("unstack+unbind", lambda x: [paddle.unstack(x, 1), x.unbind(-1), x[0, 0].unbind()], X)
case("expand", lambda x: [x.expand([-1, 2, 3, 2]), x.expand([2, -1, -1, -1, 3])], ONES)
case("expand_tensor", lambda x, s: x.expand(s), f32(1, 3), ints([2, 3], [4, -1]))
case("expand_by_shape", lambda x, y: x.expand([paddle.shape(y)[0], -1]), boolean(1, 3), X)
case("expand_as", lambda x, y: paddle.expand_as(x, y), f32(3, 1), X)
case("broadcast_to", lambda x: paddle.broadcast_to(x, [2, 3]), f32())
case("broadcast_tensors", lambda *xs: paddle.broadcast_tensors(xs), f32(3, 1), f32(2, 1, 4))
case("tile", lambda x: [x.tile([2, 1, 2]), x.tile([2]), x.tile([2, 1, 1, 1])], X)
case("tile_tensor", lambda x, r: [x.tile(r), x.tile([r[0], 1])], i64(2, 2), ints([2, 1], [1, 3]))
case("meshgrid", lambda *xs: paddle.meshgrid(*xs), f32((2, 3)), f32(4), f32((1, 2)))
case("cartesian_prod", lambda *xs: paddle.cartesian_prod(xs), f32(2), f32(3), on="3.3")
case("combinations", lambda x: paddle.combinations(x), f32(4), on="3.3")
case("flip", lambda x: [x.flip([0]), x.flip([-1, 1]), paddle.reverse(x, 1)], X)
case("roll", lambda x: [x.roll(5), x.roll(-1, 0), x.roll([1, -6], [1, 2]), x.roll(3, 1)], X)
case("roll_tensor", lambda x, s: x.roll(s, [0, 2]), X, ints([1, 2], [-4, 9], dtype="int64"))
case("repeat_each", lambda x, r: x.repeat_interleave(r, 1), X, ints([2, 0, 1], [1, 3, 2]))
case(
    "tril+triu", lambda x: [x.tril(), x.triu(), x.tril(-1), x.triu(2), x.tril(9)], f32(2, (3, 5), 4)
)
case("tril_bool", lambda x: [x.tril(), x.triu(1)], boolean(3, 3))
case(
    "diag", lambda x: [x.diag(), x.diag(1), paddle.diag(x, -2, 7), paddle.diagflat(x)], f32((2, 3))
)
case("diag_of_matrix", lambda x: [paddle.diag(x, k) for k in (0, 1, -1)], f32((2, 5), 3))
case("diagonal", lambda x: [x.diagonal(), x.diagonal(1, 1, 2), x.diagonal(-1, -1, 0)], X)
case("diag_embed", lambda x: [paddle.diag_embed(x), paddle.diag_embed(x, -1, 2, 0)], f32((2, 3), 3))
case("block_diag", lambda *xs: paddle.block_diag(xs), f32(2, 3), f32(1, 2), on="3.3")
case("vander", lambda x: paddle.vander(x, 3), f32(4))
case("crop", lambda x: [paddle.crop(x, [1, 2, -1], [1, 0, 1]), paddle.crop(x, [2, 2, 2])], X)
case("crop_tensor", lambda x, s, o: paddle.crop(x, s, o), X, ints([1, 2, 2]), ints([1, 1, 0]))

case(
    "first_spellings",
    lambda x: [
        with_xshape(name + suffix, {"X": x}, **attrs)
        for suffix in ("", "2")
        for name, attrs in [
            ("reshape", {"shape": [0, -1]}),
            ("transpose", {"axis": [2, 0, 1, 3]}),
            ("squeeze", {"axes": [1]}),
            ("squeeze", {"axes": []}),
            ("unsqueeze", {"axes": [0, 2]}),
            ("flatten", {"axis": 2}),
            ("flatten", {"axis": 0}),
        ]
    ],
    ONES,
    on="1.8",
)
case(
    "ragged_shapes",
    lambda x: [
        with_xshape("reshape2", {"X": x}, shape=[0, 2, 3]),
        with_xshape("reshape2", {"X": x}, shape=[-1, 2, 3]),
        with_xshape("transpose2", {"X": x}, axis=[1, 0]),
        with_xshape("unsqueeze2", {"X": x}, axes=[1]),
        with_xshape("squeeze2", {"X": x}, axes=[]),
        with_xshape("flatten2", {"X": x}, axis=1),
        op("split", {"X": x}, "Out*2", axis=1, num=2),
        op("expand", {"X": x}, expand_times=[1, 2]),
        op("slice", {"Input": x}, axes=[1], starts=[1], ends=[3]),
        op("stack", {"X": [x, x]}, "Y", axis=1),
    ],
    RAGGED,
    on=FLUID,
)
raw(
    "reshape_slot",
    "reshape2",
    {"X": X, "Shape": ints([-1, 6])},
    "Out -XShape",
    shape=[0, 12],
    on=FLUID,
)
raw("squeeze_to_one", "squeeze2", {"X": f32(1, 1)}, "Out -XShape", axes=[], on="1.8")
raw("expand_times", "expand", {"X": X, "ExpandTimes": ints([1, 2, 1])}, on="1.8")
raw(
    "expand_times_list",
    "expand",
    {"X": f32(2, 2), "expand_times_tensor": [ints([2]), ints([3])]},
    expand_times=[-1, -1],
    on="1.8",
)
raw("expand_as_tiles", "expand_as", {"X": f32(2, 1, 2), "target_tensor": FIXED}, on="1.8")
raw("size", "size", {"Input": X}, "Out:int64", on="1.8")
raw("reverse", "reverse", {"X": X}, axis=[0, 2], on=FLUID)
raw("crop_fluid", "crop", {"X": FIXED}, shape=[1, 2, 2], offsets=[1, 0, 2], on="1.8")
raw("crop_like", "crop", {"X": FIXED, "Y": f32(2, 2, 2), "Offsets": ints([0, 1, 1])}, on="1.8")
raw("diag_fluid", "diag", {"Diagonal": f32(3)}, on="1.8")
raw("unstack_fluid", "unstack", {"X": f32(2)}, "Y*2", axis=0, num=2, on="1.8")
case("squeeze", lambda x: [x.squeeze(a) for a in (1, [-1, 1], 2, [2, 3], None)], ONES)
case("squeeze_dynamic", lambda x: x.squeeze(), f32((1, 3), 1, 2))
case("reshape_empty", lambda x: [x.reshape([-1, 6]), x.flatten(1)], f32((0, 2), 2, 3), on="3.3")
case("repeat_interleave", lambda x: [x.repeat_interleave(2, a) for a in (None, 0, 2)], X)
case(
    "permute+swapaxes+ravel+repeat+matrix_transpose",
    lambda x: [
        x.permute(2, 0, 1),
        paddle.swapaxes(x, 0, 2),
        x.ravel(),
        x.repeat(1, 2, 1),
        paddle.matrix_transpose(x),
    ],
    FIXED,
    on="3.3",
)
case("reverse_pir", lambda x: paddle._C_ops.reverse(x, [0, 2]), X, on="3.3")
case("reshape_no_rows", lambda x: x.reshape([2, paddle.shape(x)[0], 2]), f32((0, 3), 4), on="3.3")
case("swapdims", lambda x: paddle.swapdims(x, 0, 2), X, on="3.3")
