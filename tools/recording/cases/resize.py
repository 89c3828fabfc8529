"""Interpolation."""

from functools import partial

import numpy as np
import paddle

from recording.inputs import f32, given
from recording.table import case, op

RAMP = given(
    np.arange(35).reshape(1, 1, 5, 7),
    np.arange(48).reshape(2, 1, 6, 4) ** 2 % 17,
    dims=[-1, 1, -1, -1],
)
SIZE = given([8, 5], [3, 9], dtype="int32")
SCALE = given([1.7, 0.6], [2.0, 1.3])
ALIGNMENTS = [(True, 0), (True, 1), (False, 0), (False, 1)]
METHODS = ("nearest", "bilinear", "bicubic")


def resized(method, x, corners, mode, size=None, scale=None, layout="NCHW"):
    """Paddle's Python refuses some of the alignments that its ops take."""
    if not paddle.__version__.startswith("3."):
        return legacy(f"{method}_interp_v2", x, corners, mode, size, scale, layout)
    tensors = [None if isinstance(v, tuple) else v for v in (size, None, scale)]
    sizes = (-1, -1, -1, *(size if isinstance(size, tuple) else ()))[-3:]
    scales = list(scale) if isinstance(scale, tuple) else []
    interpolate = getattr(paddle._C_ops, f"{method}_interp")
    return interpolate(x, *tensors, layout, *sizes, scales, method, corners, mode)


def legacy(op_type, x, corners, mode, size=None, scale=None, layout="NCHW"):
    slots, attrs = {"X": x}, {}
    if isinstance(size, tuple):
        attrs.update(zip(("out_w", "out_h", "out_d"), size[::-1]))
    elif size is not None:
        slots["SizeTensor" if isinstance(size, list) else "OutSize"] = size
    if isinstance(scale, (tuple, float)):
        attrs["scale"] = scale if isinstance(scale, float) else list(scale)
    elif scale is not None:
        slots["Scale"] = scale
    attrs.update(interp_method=op_type.split("_")[0], align_corners=corners, align_mode=mode)
    return op(op_type, slots, data_layout=layout, **attrs)


def aligned_every_way(method, key, targets, x, *tensors):
    return [resized(method, x, *way, **{key: t}) for t in targets or tensors for way in ALIGNMENTS]


for method in METHODS:
    every = partial(aligned_every_way, method)
    case(f"{method}_by_size", partial(every, "size", [(8, 11), (3, 4), (5, 14)]), RAMP)
    case(f"{method}_to_one", partial(every, "size", [(1, 3), (1, 1)]), RAMP)
    case(f"{method}_by_scale", partial(every, "scale", [(2.0, 2.0), (1.7, 0.6), (0.5, 3.0)]), RAMP)
    case(f"{method}_by_slight_scale", partial(every, "scale", [(1.1, 1.1), (1.1, 2.0)]), RAMP)
    case(f"{method}_by_size_tensor", partial(every, "size", []), RAMP, SIZE)
    case(f"{method}_by_scale_tensor", partial(every, "scale", []), RAMP, SCALE)


def first_generation(x, size, scale):
    return [
        legacy(f"{method}_interp", x, *way, **target)
        for method in METHODS
        for way in ALIGNMENTS[1:]
        for target in (
            {"size": (8, 4)},
            {"scale": 1.7},
            {"scale": 2.0},
            {"size": size, "scale": 2.0},
            {"scale": scale},
        )
    ]


def other_ranks(resize, line, volume):
    return [
        [
            resize("linear", line, *way, size=(9,)),
            resize("trilinear", volume, *way, size=(3, 2, 5)),
        ]
        for way in ALIGNMENTS[1:]
    ]


LINE, VOLUME = f32((1, 2), 2, (5, 12)), f32(1, 1, (2, 4), 3, 4)
case("first_generation", first_generation, RAMP, SIZE, given([1.5], [0.7]), on="1.8")
case("other_ranks", partial(other_ranks, resized), LINE, VOLUME)
case(
    "other_ranks_first_generation",
    partial(other_ranks, lambda method, *a, **k: legacy(f"{method}_interp", *a, **k)),
    LINE,
    VOLUME,
    on="2.6",
)
case(
    "channels_last",
    lambda x: [resized(method, x, False, 0, size=(7, 3), layout="NHWC") for method in METHODS],
    f32((1, 2), (4, 5), 5, 3),
)
case(
    "functional",
    lambda x, like, volume: [
        paddle.nn.functional.interpolate(x, [paddle.shape(like)[0], 6], mode="bilinear"),
        paddle.nn.functional.interpolate(x, scale_factor=like.sum().reshape([1]) * 0 + 1.5),
        paddle.nn.functional.interpolate(x, (2, 3), mode="area"),
        paddle.nn.functional.interpolate(volume, scale_factor=1.5, data_format="NCDHW"),
    ],
    RAMP,
    f32((3, 8)),
    VOLUME,
)
case(
    "awkward_ratios",
    lambda x: [
        resized("nearest", x, corners, 1, size=(1, n))
        for n in (6, 14, 22, 41, 46, 82, 97)
        for corners in (False, True)
    ],
    given(*(np.arange(n).reshape(1, 1, 1, n) for n in (2, 4, 26, 44, 62))),
)
case(
    "awkward_scales",
    lambda x: [
        resized("nearest", x, False, 1, scale=(1.0, scale))
        for scale in (0.29, 0.58, 0.7, 0.9, 1.15, 1 / 3, 2 / 3, 3.0, 7.0, 1.1, 2.3, 4.1)
    ],
    given(*(np.arange(n).reshape(1, 1, 1, n) for n in (9, 10, 50, 100))),
)
