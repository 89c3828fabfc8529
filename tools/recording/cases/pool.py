"""Pooling."""

import paddle

from recording.inputs import f32, i32
from recording.layers import F
from recording.table import case, op

IMAGE = f32((1, 2, 1), 2, (7, 10, 4), (7, 13, 5))
VOLUME = f32((1, 2), 2, (4, 5), 5, (6, 4))
TIED = i32((1, 2), 2, (7, 6), (8, 5), high=3)
WINDOWS = [
    {"kernel_size": 3, "stride": 2, "padding": 1},
    {"kernel_size": (3, 2), "stride": 2, "ceil_mode": True},
    {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
    {"kernel_size": (3, 4), "stride": (2, 3), "padding": "SAME"},
    {"kernel_size": 2, "stride": 3, "padding": "VALID"},
    {"kernel_size": 3, "stride": 2, "padding": [0, 1, 2, 1]},
    {"kernel_size": 3, "stride": 1, "padding": [1, 0, 0, 2]},
]


def every_kind(x, windows, **more):
    return [
        [
            F.max_pool2d(x, **window, **more),
            F.avg_pool2d(x, **window, **more),
            F.avg_pool2d(x, **window, **more, exclusive=False),
        ]
        for window in windows
    ]


case("windows", lambda x: every_kind(x, WINDOWS), IMAGE)
case("channels_last", lambda x: every_kind(x, WINDOWS[2:6], data_format="NHWC"), f32(1, 7, 6, 2))
case("window_above_input", lambda x: every_kind(x, [{"kernel_size": 3}]), f32(1, 2, (2, 3), 4))
case(
    "window_in_padding",
    lambda x: every_kind(x, [{"kernel_size": 2, "stride": 2, "padding": 1, "ceil_mode": True}]),
    f32(1, 1, (5, 4), 4),
)
case(
    "adaptive",
    lambda x: [
        F.adaptive_avg_pool2d(x, 3),
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x, (1, 4), "NHWC"),
        F.adaptive_max_pool2d(x, 3, return_mask=True),
        F.adaptive_max_pool2d(x, 1, return_mask=True),
    ],
    f32((1, 2, 1), 2, (7, 10, 2), (7, 13, 2)),
)
case(
    "adaptive_to_tensor_size",
    lambda x, like: F.adaptive_avg_pool2d(x, [paddle.shape(like)[0], paddle.shape(like)[1]]),
    IMAGE,
    f32((2, 4, 5), (3, 1)),
)
case(
    "global",
    lambda x: [
        op(
            "pool2d",
            {"X": x},
            pooling_type=kind,
            ksize=[2, 2],
            paddings=[1, 1],
            global_pooling=True,
        )
        for kind in ("max", "avg")
    ],
    IMAGE,
    on="1.8 2.6",
)
case(
    "line",
    lambda x: [
        F.max_pool1d(x, 3, 2, 1, return_mask=True),
        F.avg_pool1d(x, 3, 2, 1, ceil_mode=True),
        F.adaptive_avg_pool1d(x, 4),
    ],
    f32((1, 2), 2, (9, 6)),
)
case(
    "volume",
    lambda x: [
        F.max_pool3d(x, 2, 2, [1, 0, 1]),
        F.max_pool3d(x, 3, 2, 1, return_mask=True),
        F.avg_pool3d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
        F.avg_pool3d(x, 2, 2, "SAME", data_format="NDHWC"),
        F.adaptive_avg_pool3d(x, (2, 3, 3)),
        F.adaptive_max_pool3d(x, (3, 2, 3), return_mask=True),
    ],
    VOLUME,
)
case(
    "index_ties", lambda x: F.max_pool2d(x.astype("float32"), (3, 2), 2, 1, return_mask=True), TIED
)
case(
    "index_ceil",
    lambda x: F.max_pool2d(x, 3, 2, return_mask=True, ceil_mode=True),
    IMAGE,
    on="3.3",
)
case(
    "unpool",
    lambda x, v: [
        F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2),
        F.max_unpool2d(*F.max_pool2d(x, 3, 2, 1, return_mask=True), 3, 2, 1, output_size=[6, 4]),
        F.max_unpool3d(*F.max_pool3d(v, 2, return_mask=True), 2),
    ],
    f32((1, 2), 2, 6, 4),
    f32(1, 2, 4, 2, 4),
)
case(
    "power",
    lambda x: [
        F.lp_pool2d(x, 2, 3, 2, 1, ceil_mode=True),
        F.lp_pool2d(x.abs(), 1.5, 2),
        F.lp_pool2d(x, float("inf"), 2),
        F.lp_pool2d(x, 2, 3, 2, "SAME"),
    ],
    IMAGE,
    on="3.3",
)
case(
    "fractional",
    lambda x, v: [
        F.fractional_max_pool2d(x, (3, 5), random_u=0.3, return_mask=True),
        F.fractional_max_pool2d(x, 3, kernel_size=(2, 3), random_u=0.8, return_mask=True),
        F.fractional_max_pool3d(v, 3, random_u=0.6, return_mask=True),
    ],
    f32(1, 2, (7, 10), (8, 13)),
    VOLUME,
    on="3.3",
)
