"""Convolutions."""

import paddle

from recording.forging import forged
from recording.inputs import f32, given, weight
from recording.layers import F, nn
from recording.table import case

IMAGE = f32((1, 2), 4, (7, 8), (9, 6))
LAST = f32((1, 2), (7, 8), (9, 6), 4)
VOLUME = f32((1, 2), 2, (4, 5), 5, (6, 4))

case(
    "plain",
    lambda x: [
        nn.Conv2D(4, 3, (3, 2), (2, 1), [1, 0, 2, 1], (1, 2))(x),
        nn.Conv2D(4, 6, 3, 2, "SAME", groups=2)(x),
        nn.Conv2D(4, 2, 2, 1, "SAME", dilation=2)(x),
        nn.Conv2D(4, 2, 3, 3, "VALID")(x),
        nn.Conv2D(4, 2, 3, padding=1, padding_mode="reflect")(x),
    ],
    IMAGE,
)
case(
    "channels_last",
    lambda x: [
        nn.Conv2D(4, 3, 3, 2, 1, data_format="NHWC")(x),
        nn.Conv2DTranspose(4, 3, 3, 2, 1, data_format="NHWC")(x),
    ],
    LAST,
)
case("depthwise", lambda x: [nn.Conv2D(4, n, 3, 2, 1, groups=4)(x) for n in (4, 8)], IMAGE)
case(
    "line",
    lambda x: [nn.Conv1D(4, 2, 3, 2, 1, 2)(x), nn.Conv1DTranspose(4, 2, 3, 2, 1, 1)(x)],
    f32((1, 2), 4, (9, 6)),
)
case(
    "volume",
    lambda x: [
        nn.Conv3D(2, 4, (2, 3, 2), (1, 2, 2), [1, 0, 1], groups=2)(x),
        nn.Conv3D(2, 2, 3, 2, "SAME")(x),
        nn.Conv3DTranspose(2, 2, (2, 3, 2), (2, 1, 2), [0, 1, 1], [1, 0, 0])(x),
    ],
    VOLUME,
)
case(
    "transposed",
    lambda x: [
        nn.Conv2DTranspose(4, 2, (3, 2), (2, 3), [1, 0, 0, 1], dilation=(1, 2))(x),
        nn.Conv2DTranspose(4, 2, 3, 2, 1, output_padding=1, groups=2)(x),
        nn.Conv2DTranspose(4, 2, 2, 3, 0, output_padding=2)(x),
        nn.Conv2DTranspose(4, 4, 4, 2, 1, groups=4)(x),
        nn.Conv2DTranspose(4, 2, 3, 2, "VALID")(x),
    ],
    IMAGE,
)
case(
    "transposed_same",
    lambda x: [nn.Conv2DTranspose(4, 1, k, s, "SAME")(x) for k, s in ((3, 2), (4, 1), (4, 3))],
    IMAGE,
)
case(
    "transposed_to_size",
    lambda x: nn.Conv2DTranspose(2, 2, 3, 3, 1)(x, output_size=[11, 15]),
    f32((1, 2), 2, 4, 5),
)
case(
    "transposed_to_tensor_size",
    lambda x, w, size: F.conv2d_transpose(x, w, stride=2, output_size=size),
    f32(1, 2, 3, 3),
    weight(f32(2, 2, 3, 3)),
    given([7, 8], [8, 7], dtype="int32"),
)
case(
    "depthwise_with_bias",
    lambda x, v, w, k, b: [
        forged(
            "depthwise_conv2d_bias",
            {"x": x, "w": w, "b": b},
            strides=[2, 1],
            paddings=[1, 1],
            groups=2,
        ),
        forged(
            "depthwise_conv3d_bias",
            {"x": v, "w": k, "b": b},
            strides=[1] * 3,
            paddings=[0, 1, 0],
            groups=2,
        ),
    ],
    f32(1, 2, 5, 4),
    f32(1, 2, 3, 3, 3),
    weight(f32(2, 1, 3, 3)),
    weight(f32(2, 1, 2, 2, 2)),
    weight(f32(2)),
    on="3.3",
    stand_in=lambda x, v, w, k, b: [
        F.conv2d(x, w, b, [2, 1], 1, groups=2),
        F.conv3d(v, k, b, 1, [0, 1, 0], groups=2),
    ],
)
case(
    "deformable",
    lambda x, offset, mask, w, b: [
        paddle.vision.ops.deform_conv2d(x, offset, w, b, (2, 1), (1, 0), (1, 2), 2, 2, given)
        for given in (mask, None)
    ],
    f32((1, 2), 4, 6, 7),
    f32((1, 2), 24, 3, 5, low=-3, high=3),
    f32((1, 2), 12, 3, 5),
    weight(f32(6, 2, 3, 2)),
    weight(f32(6)),
)
