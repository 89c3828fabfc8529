"""Normalisation."""

import paddle

from recording.forging import forged
from recording.inputs import f32, given, weight
from recording.layers import F, nn
from recording.table import case, op, raw

IMAGE = f32((2, 3), 4, (3, 2), 5)
STATISTICS = [weight(f32(4)), weight(f32(4, low=0.1)), weight(f32(4)), weight(f32(4))]

case(
    "batch",
    lambda x, *s: [
        F.batch_norm(x, *s, epsilon=0.001),
        F.batch_norm(x.transpose([0, 2, 3, 1]), *s, data_format="NHWC"),
        F.batch_norm(x[:, :, 0], *s, data_format="NCL"),
        F.batch_norm(x[:, :, 0, 0], *s, data_format="NC"),
    ],
    IMAGE,
    *STATISTICS,
)
case(
    "batch_own_statistics",
    lambda *a: F.batch_norm(*a, use_global_stats=False),
    IMAGE,
    *STATISTICS,
    on="3.3",
)
case("batch_unscaled", lambda *a: F.batch_norm(*a), IMAGE, *STATISTICS[:2], on="3.3")


def synchronised(x, mean, variance, scale, bias):
    slots = {"X": x, "Mean": mean, "Variance": variance, "Scale": scale, "Bias": bias}
    pir = paddle.__version__.startswith("3.")
    return forged("sync_batch_norm" + "_" * pir, slots, "Y", is_test=True, epsilon=1e-5)


case("batch_synchronised", synchronised, IMAGE, *STATISTICS, stand_in=lambda *a: F.batch_norm(*a))
case(
    "layer",
    lambda x: [
        nn.LayerNorm(5, 0.001)(x + 2),
        nn.LayerNorm([3, 5])(x),
        nn.LayerNorm(5, weight_attr=False)(x),
        nn.LayerNorm(5, bias_attr=False)(x),
    ],
    f32((2, 1), 3, 5),
)
case(
    "group",
    lambda x: [
        nn.GroupNorm(2, 4, 0.01)(x),
        nn.GroupNorm(4, 4, weight_attr=False, bias_attr=False)(x),
        nn.GroupNorm(2, 4, data_format="NHWC")(x.transpose([0, 2, 3, 1])),
    ],
    IMAGE,
)
case("group_rank_3", lambda x: nn.GroupNorm(3, 6)(x), f32((1, 2), 6, (5, 3)))
case("group_rank_2", lambda x: nn.GroupNorm(2, 6)(x), f32((1, 2), 6))
case("group_rank_5", lambda x: nn.GroupNorm(2, 4)(x), f32((1, 2), 4, 2, 3, 2))
case(
    "instance",
    lambda x: [
        nn.InstanceNorm2D(4, 0.01)(x),
        nn.InstanceNorm1D(4, weight_attr=False, bias_attr=False)(x[:, :, 0]),
    ],
    IMAGE,
)
case(
    "rms",
    lambda x, w: forged("rms_norm", {"x": x, "scale": w}, normalized_shape=[5], epsilon=0.01),
    IMAGE,
    weight(f32(5)),
    on="3.3",
    stand_in=lambda x, w: x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + 0.01) * w,
)
case(
    "local_response",
    lambda x: [
        op("lrn", {"X": x}, "Out -MidOut", n=n, k=1.5, alpha=0.3, beta=0.6, data_format=layout)
        for n, layout in ((3, "NCHW"), (5, "NCHW"), (3, "NHWC"))
    ],
    IMAGE,
    on="1.8 2.6",
)
case(
    "affine_channel",
    lambda x, scale, bias: [
        op("affine_channel", {"X": x, "Scale": scale, "Bias": bias}, data_layout=layout)
        for layout in ("NCHW", "NHWC")
    ],
    f32((1, 2), 3, 2, 3),
    weight(f32(3)),
    weight(f32(3)),
    on="2.6",
)
case(
    "affine_channel_pir",
    lambda *a: paddle._C_ops.affine_channel(*a, "NCHW"),
    IMAGE,
    *STATISTICS[2:],
    on="3.3",
)
for name, shifts, width in (("plain", False, -1), ("shifted", True, -1), ("slots", True, 2)):
    raw(
        f"data_{name}",
        "data_norm",
        {
            "X": given([[1, 2, 0, 3], [0, -1, 2, 0.5]]),
            **{slot: weight(f32(4, low=1)) for slot in ("BatchSize", "BatchSum", "BatchSquareSum")},
            **{slot: weight(f32(4)) for slot in ("scale_w", "bias") if shifts},
        },
        "Y -Means -Scales",
        enable_scale_and_shift=shifts,
        slot_dim=width,
    )
case("spectral", lambda w: nn.SpectralNorm([2, 3, 4], dim=1, power_iters=2)(w), f32(2, 3, 4))
