"""Padding, shuffles, windows and sampling."""

import numpy as np
import paddle

from recording.inputs import f32, given, i32, i64
from recording.layers import F
from recording.table import case, op, raw

IMAGE = f32((1, 2), 2, (4, 5), (5, 4))
MODES = ("constant", "reflect", "replicate", "circular")

case("pad_modes", lambda x: [F.pad(x, [1, 2, 3, 0], mode, 1.5) for mode in MODES], IMAGE)
case(
    "pad_channels_last",
    lambda x: [F.pad(x, [1, 2, 0, 1, 1, 0], mode, data_format="NDHWC") for mode in MODES],
    f32((1, 2), 2, 3, (4, 3), 2),
)
case("pad_by_tensor", lambda x, n: F.pad(x, n, "reflect"), IMAGE, i32(4, high=3))
case("pad_all_axes", lambda x: F.pad(x, [0, 1, 2, 0, 1, 1], value=-2.0), i64((1, 2), 2, 3))
case("pad_crops", lambda x: F.pad(x, [-1, 2, 1, -2]), IMAGE)
case(
    "pad2d",
    lambda x, n: [
        op("pad2d", {"X": x}, paddings=[1, 0, 2, 3], mode="constant", pad_value=0.5),
        op("pad2d", {"X": x}, paddings=[1, 0, 2, 3], mode="edge", data_format="NHWC"),
        op("pad2d", {"X": x, "Paddings": n}, paddings=[0] * 4, mode="reflect"),
    ],
    IMAGE,
    given([1, 2, 0, 3], dtype="int32"),
    on="1.8",
)
raw("pad_like", "pad_constant_like", {"X": f32((3, 2), 4), "Y": f32(2, 3)}, on="1.8", pad_value=2.0)
case(
    "shuffles",
    lambda x: [
        [
            F.pixel_shuffle(v, 2, layout),
            F.pixel_unshuffle(v, 2, layout),
            F.channel_shuffle(v, 2, layout),
        ]
        for v, layout in ((x, "NCHW"), (x.transpose([0, 2, 3, 1]), "NHWC"))
    ],
    f32((1, 2), 8, 2, 6),
)
raw("shuffle_channel", "shuffle_channel", {"X": f32((1, 2), 6, 2, 2)}, group=3)
case(
    "shuffle_channel_pir", lambda x: paddle._C_ops.shuffle_channel(x, 3), f32(1, 6, 2, 2), on="3.3"
)
case(
    "temporal_shift",
    lambda x: [F.temporal_shift(x, 3, 0.2), F.temporal_shift(x, 3, 0.34, data_format="NHWC")],
    f32((3, 6), 8, 2, 5),
)
case("unfold", lambda x: [F.unfold(x, [2, 3], [2, 1], [1, 0, 2, 1], [2, 1]), F.unfold(x, 2)], IMAGE)
case(
    "fold",
    lambda x, y: [F.fold(x, [4, 5], 2), F.fold(y, [6, 7], [2, 3], [2, 3], 1, [2, 1])],
    f32(2, 8, 12),
    f32(1, 6, 9),
)
raw(
    "im2sequence",
    "im2sequence",
    {"X": IMAGE},
    on="1.8 2.6",
    kernels=[2, 3],
    strides=[2, 1],
    paddings=[1, 0, 0, 1],
)


case(
    "im2sequence_pir",
    lambda x: paddle._C_ops.im2sequence(x, None, [2, 3], [2, 1], [1, 0, 0, 1], [1, 1]),
    f32(2, 2, 4, 5),
    on="3.3",
)


def sampled_every_way(mode):
    return lambda x, grid: [
        F.grid_sample(x, grid, mode, padding, corners)
        for padding in ("zeros", "border", "reflection")
        for corners in (True, False)
    ]


HALVES = np.stack(np.meshgrid(np.arange(-12, 13) / 8, [-0.75, 0, 0.5]), -1)[None]
for mode in ("bilinear", "nearest"):
    every = sampled_every_way(mode)
    case(f"grid_{mode}", every, IMAGE, f32((1, 2), 3, (6, 2), 2, low=-3, high=3))
    case(f"grid_{mode}_halves", every, f32(1, 1, (4, 5, 1), (5, 4, 1)), given(HALVES))
    case(f"grid_{mode}_volume", every, f32(2, 2, 3, 4, 2), f32(2, 2, 2, 3, 3), on="3.3")
case(
    "affine_grid",
    lambda flat, solid, shape: [
        [
            F.affine_grid(flat, [2, 1, 3, 4], corners),
            F.affine_grid(flat, shape, corners),
            F.affine_grid(solid, [1, 1, 2, 3, 4], corners),
        ]
        for corners in (True, False)
    ],
    f32(2, 2, 3),
    f32(1, 3, 4),
    given([2, 1, 2, 5], [2, 3, 4, 2], dtype="int32"),
)


def correlated(a, b, size, stride):
    """The definition, pixel by pixel, for padding 3 and displacements of -2, 0 and 2."""
    a, b = (F.pad(x, [3] * 4) for x in (a, b))
    edge = 2 + size // 2

    def patch(x, row, column):
        return x[
            :, :, row - size // 2 : row + size // 2 + 1, column - size // 2 : column + size // 2 + 1
        ]

    rows, columns = (range(edge, n - edge, stride) for n in a.shape[2:])
    means = [
        (patch(a, row, column) * patch(b, row + down, column + across)).mean([1, 2, 3])
        for down in (-2, 0, 2)
        for across in (-2, 0, 2)
        for row in rows
        for column in columns
    ]
    return paddle.stack(means, 1).reshape([-1, 9, len(rows), len(columns)])


def correlation(a, b, size, stride):
    attrs = {
        "pad_size": 3,
        "kernel_size": size,
        "max_displacement": 2,
        "stride1": stride,
        "stride2": 2,
    }
    if paddle.__version__.startswith("3."):
        return paddle._C_ops.correlation(a, b, *attrs.values(), 1)
    return op("correlation", {"Input1": a, "Input2": b}, "Output", **attrs)


case(
    "correlation",
    lambda a, b: [correlation(a, b, 1, 2), correlation(a, b, 3, 1)],
    f32(2, 2, 3, 4),
    f32(2, 2, 3, 4),
    stand_in=lambda a, b: [correlated(a, b, 1, 2), correlated(a, b, 3, 1)],
)
