"""The sequence ops, and the way that LoD passes through the others."""

from functools import partial

import paddle

from recording.inputs import ROWS, f32, given, i32, i64, weight
from recording.table import case, op, raw

layers = paddle.fluid.layers if hasattr(paddle, "fluid") else None
legacy = partial(raw, on="1.8 2.6")
fluid_case = partial(case, on="1.8")
LENGTHS = [[[2, 4, 1]], [[3, 1, 3]]]
OTHERS = [[[1, 2, 3]], [[2, 2, 1]]]
GAPS = [[[0, 4, 0, 0, 3, 0]], [[1]]]
NESTED = [[[2, 1], [1, 3, 2]], [[1, 1, 1], [2, 1, 3]]]
POOLS = ["SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST"]
X = f32(ROWS, 2, lod=LENGTHS)
Y = f32(ROWS, 2, lod=OTHERS)
IDS = i64(ROWS, 1, lod=LENGTHS)


def pools(x, **attrs):
    slots = "Out -MaxIndex:int32"
    return [op("sequence_pool", {"X": x}, slots, pooltype=p, is_test=True, **attrs) for p in POOLS]


case("pool", pools, f32(ROWS, 2, 3, lod=LENGTHS), on="1.8 2.6")
case("pool_gaps", partial(pools, pad_value=7.0), f32(ROWS, 2, lod=GAPS), on="1.8 2.6")
case("pool_two_levels", pools, f32(ROWS, 2, lod=NESTED), on="1.8 2.6")
fluid_case(
    "pool_twice",
    lambda x: layers.sequence_pool(layers.tanh(layers.sequence_pool(x, "max")), "average"),
    f32(ROWS, 2, lod=NESTED),
)
for kind in POOLS[:3]:
    legacy(f"seqpool_concat_{kind}", "fusion_seqpool_concat", {"X": [X, Y]}, pooltype=kind)
legacy("softmax", "sequence_softmax", {"X": f32(ROWS, 1, lod=LENGTHS)})
legacy("softmax_two_levels", "sequence_softmax", {"X": f32(ROWS, 1, lod=NESTED)})

for start, size in [(-1, 3), (0, 2), (-3, 2), (1, 4)]:
    slots = {"X": X, "Filter": weight(f32(2 * size, 3))}
    legacy(f"conv_from_{start}", "sequence_conv", slots, contextStart=start, contextLength=size)
legacy(
    "conv_learned_edges",
    "sequence_conv",
    {"X": X, "Filter": weight(f32(8, 3)), "PaddingData": weight(f32(3, 2))},
    contextStart=-2,
    contextLength=4,
    paddingTrainable=True,
)
legacy(
    "conv_fused",
    "fusion_seqconv_eltadd_relu",
    {"X": f32(ROWS, 2, lod=[[[3, 4, 5]]]), "Filter": weight(f32(6, 3)), "Bias": weight(f32(1, 3))},
    "Out -ColMat",
    contextStart=-1,
    contextLength=3,
)
legacy("row_conv", "row_conv", {"X": X, "Filter": weight(f32(3, 2))})
legacy("row_conv_padded", "row_conv", {"X": f32((2, 1), 4, 2), "Filter": weight(f32(3, 2))})

legacy("expand_rows", "sequence_expand", {"X": f32((6, 1), 2), "Y": f32(ROWS, 1, lod=GAPS)})
legacy("expand_sequences", "sequence_expand", {"X": X, "Y": Y})
legacy(
    "expand_outer_level",
    "sequence_expand",
    {"X": f32(ROWS, 2, lod=[[[2, 2]], [[1, 2, 1]]]), "Y": f32(ROWS, 1, lod=NESTED)},
    ref_level=0,
)
legacy("expand_as", "sequence_expand_as", {"X": f32((3, 3), 2), "Y": Y})
legacy("concat", "sequence_concat", {"X": [X, Y, X]})
legacy("concat_gaps", "sequence_concat", {"X": [f32(ROWS, 2, lod=[[[2, 0, 1]]]), Y]})
PADDED = "Out Length:int64"
legacy("pad", "sequence_pad", {"X": X, "PadValue": given([9])}, PADDED)
legacy("pad_with_row", "sequence_pad", {"X": X, "PadValue": f32(2)}, PADDED, padded_length=6)
SIZES = given([2, 0, 4], [1, 3], dtype="int64")
legacy("unpad", "sequence_unpad", {"X": f32((3, 2), 4, 2), "Length": SIZES})
legacy("unpad_scalars", "sequence_unpad", {"X": i64((3, 2), 4), "Length": SIZES})
legacy("reshape", "sequence_reshape", {"X": f32(ROWS, 6, lod=LENGTHS)}, new_dim=2)
legacy("reverse", "sequence_reverse", {"X": f32(ROWS, 2, 2, lod=GAPS)}, "Y")
legacy(
    "slice",
    "sequence_slice",
    {
        "X": X,
        "Offset": given([[1], [1], [0]], [[0], [0], [2]], dtype="int64"),
        "Length": given([[1], [2], [1]], [[3], [1], [1]], dtype="int64"),
    },
)
legacy("erase", "sequence_erase", {"X": i32(ROWS, 1, lod=NESTED)}, tokens=[1, 3])
legacy("enumerate", "sequence_enumerate", {"X": IDS}, win_size=3, pad_value=9)
legacy(
    "scatter",
    "sequence_scatter",
    {"X": f32(3, 5), "Ids": IDS, "Updates": f32(ROWS, 1, lod=LENGTHS)},
)
raw(
    "topk_avg_pooling",
    "sequence_topk_avg_pooling",
    {
        "X": f32(ROWS, 1, lod=[[[4, 16, 6]], [[12, 4, 6]]]),
        "ROW": X,
        "COLUMN": Y,
    },
    "Out -pos:int32",
    on="1.8",
    topks=[1, 3, 5],
    channel_num=2,
)


def masks(sizes, limit):
    mask = (layers or paddle.nn.functional).sequence_mask
    return mask(sizes), mask(sizes, 3, "float32"), mask(sizes, limit, "int32")


case("mask", masks, i64((2, 1), 3), given([6], [2], dtype="int32"), on="1.8 2.6 3.3")

SEVEN = f32((7, 7), 2)
legacy("reset_by_attribute", "lod_reset", {"X": X}, target_lod=[0, 3, 3, 7])
legacy("reset_by_lod", "lod_reset", {"X": f32((6, 6), 2), "Y": f32(ROWS, 1, lod=NESTED)})
legacy("reset_by_data", "lod_reset", {"X": SEVEN, "Y": given([0, 2, 7], [0, 7], dtype="int32")})
fluid_case("reset_appends", lambda x: layers.lod_append(x, list(range(8))), X)
fluid_case("reset_then_pool", lambda x: pools(layers.lod_reset(x, target_lod=[0, 5, 7])), SEVEN)


def passes_through(x, ids, plain):
    scaled = layers.dropout(layers.scale(x, 2), 0.5, is_test=True)
    embedded = layers.embedding(ids, [5, 4])
    return [
        layers.softmax(layers.fc([scaled, embedded], 3, act="relu")),
        layers.cast(x > plain, "int32"),
        plain + x,
        x * plain,
        layers.layer_norm(layers.batch_norm(x, is_test=True)),
        layers.topk(x, 1),
        layers.one_hot(ids, 5),
        layers.split(x, 2, 1),
        layers.split(x, [2, 5], 0),
        layers.reshape(x, [-1, 1, 2]),
        layers.reshape(x, [-1, 1]),
        layers.squeeze(layers.unsqueeze(x, [1]), [1]),
        layers.flatten(x, 1),
        layers.reduce_sum(x, 1),
        layers.reduce_max(x, 0),
        layers.slice(x, [1], [0], [1]),
        layers.slice(x, [0], [0], [2]),
        layers.transpose(x, [1, 0]),
        layers.expand(x, [1, 2]),
        layers.expand(x, [2, 1]),
        layers.argmax(x, 1),
        layers.clip(layers.cumsum(x, 1), -1.0, 1.0),
        layers.zeros_like(x),
    ]


THREE_LEVELS = [[[1, 1], [2, 1], [2, 4, 1]]]
for name, lod in {"one_level": LENGTHS, "three_levels": THREE_LEVELS}.items():
    inputs = f32(ROWS, 2, lod=lod), i64(ROWS, 1, lod=lod), SEVEN
    fluid_case(f"lod_passes_{name}", passes_through, *inputs)


def in_pir(x, y, scores, weights, bias):
    ops = paddle._C_ops
    return [
        ops.sequence_pool(x, True, "MAX", 0.0),
        ops.sequence_softmax(scores),
        ops.sequence_expand(x, y, -1),
        ops.sequence_conv(paddle.tanh(x), None, weights, 2, False, -1, 1),
        ops.fusion_seqconv_eltadd_relu(x, weights, bias, 2, 0, 1),
        ops.fusion_seqpool_concat([x, y], "SUM", 1),
    ]


WEIGHTS = weight(f32(4, 3)), weight(f32(1, 3))
case("in_pir", in_pir, X, Y, f32(ROWS, 1, lod=LENGTHS), *WEIGHTS, on="3.3")
raw(
    "row_conv_translated",
    "row_conv",
    {"X": X, "Filter": weight(f32(3, 2))},
    on="3.3",
    options={"translated": True},
)
