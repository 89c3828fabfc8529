"""One way to call each public name of Paddle's layers, functions and vision package."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from paddle import nn

from recording.boxes import boxes, distinct
from recording.inputs import f32, given, i32, i64


@dataclass
class Call:
    arguments: tuple
    keywords: dict = field(default_factory=dict)
    make: Callable | None = None  # from the public name to the thing that is called
    random: bool = False


CALLS: dict[str, Call | str] = {}  # a string says why there is nothing to export


def key(name: str) -> str:
    """Some layers come with both "2D" and "2d"."""
    return name[:-1] + "D" if name[0].isupper() and name.endswith(("1d", "2d", "3d")) else name


def function(names: str, *arguments, **keywords) -> None:
    CALLS.update(dict.fromkeys(names.split(), Call(arguments, keywords)))


def layer(names: str, inputs, *arguments, **keywords) -> None:
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    made(names, lambda kind: kind(*arguments, **keywords), *inputs)


def made(names: str, make: Callable, *inputs) -> None:
    CALLS.update(dict.fromkeys(names.split(), Call(inputs, make=make)))


def find(path: str) -> Call | str | None:
    module, _, name = path.rpartition(".")
    if module != "vision.models":
        return CALLS.get(key(name))
    if name[0].isupper() and name != "LeNet":
        return "the class of models that are tried through their functions"
    size = {"LeNet": 28, "alexnet": 224, "googlenet": 224, "inception_v3": 96}.get(name, 64)
    classes = 0 if name.startswith("vgg") else 10  # VGG's head alone is 400 MB.
    image = f32((1, 2), 1 if name == "LeNet" else 3, size, size)
    return Call((image,), make=lambda model: model(num_classes=classes))


ROWS, CHANCES = f32(3, 4), f32(3, 4, low=0.1, high=0.9)
CLASSES, SIGNS = i64(3, high=4), given([1, -1, 1])
SIGN_ROWS = given([[1, -1, 1, 1]] * 3)
SEQUENCE, IMAGE = f32((2, 1), (5, 3), 4), f32((2, 1), 4, 6, 6)
FOUR, POSITIVE = f32(4), f32(4, low=0.1)
HEADS = f32(2, 3, 2, 8)
FRAMES, WORDS = given([5, 4], dtype="int64"), given([2, 1], dtype="int64")
CTC = (f32(5, 2, 4), i32(2, 2, low=1, high=4), FRAMES, WORDS)
RNNT = (f32(2, 5, 3, 4), CTC[1], given([5, 4], dtype="int32"), given([2, 1], dtype="int32"))
REGIONS = (f32(2, 8, 6, 6), boxes(3, extent=3, largest=3), given([2, 1], dtype="int32"))

for names, reason in {
    "Layer Module LayerDict LayerList ModuleDict ModuleList Parameter ParameterDict ParameterList "
    "RNNCellBase": "a container or a base class",
    "ClipGradByGlobalNorm ClipGradByNorm ClipGradByValue": "it acts on gradients",
    "BeamSearchDecoder": "it is tried through dynamic_decode",
    "read_file decode_jpeg": "it loads data",
}.items():
    CALLS.update(dict.fromkeys(names.split(), reason))

layer(
    "CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid "
    "LogSoftmax Mish PReLU RReLU ReLU ReLU6 SELU SiLU Silu Sigmoid Softmax Softmax2D Softplus "
    "Softshrink Softsign Swish Tanh Tanhshrink ThresholdedReLU AlphaDropout FeatureAlphaDropout "
    "Dropout Flatten",
    IMAGE,
)
function(
    "celu elu elu_ gelu glu hardshrink hardsigmoid hardswish hardtanh hardtanh_ leaky_relu "
    "leaky_relu_ log_sigmoid logsigmoid log_softmax mish normalize relu relu6 relu_ selu sigmoid "
    "silu softmax softmax_ softplus softshrink softsign swiglu swish tanh tanh_ tanhshrink "
    "thresholded_relu thresholded_relu_ label_smooth",
    IMAGE,
)
function("alpha_dropout feature_alpha_dropout dropout rrelu", IMAGE, training=False)

for n in (1, 2, 3):
    x, small = f32((2, 1), 4, *[6] * n), f32(1, 1, *[2] * n)
    layer(f"AdaptiveAvgPool{n}D AdaptiveMaxPool{n}D", x, 4)
    layer(f"AvgPool{n}D MaxPool{n}D", x, 3, 2, 1)
    layer(f"LPPool{n}D", x, 2, 3)
    layer(f"FractionalMaxPool{n}D", x, 4, random_u=0.4)
    layer(f"BatchNorm{n}D InstanceNorm{n}D", x, 4)
    layer(f"Conv{n}D Conv{n}DTranspose", x, 4, 2, 3, 2, 1)
    layer(f"Dropout{n}D", x)
    for kind in ("", "Zero", "Circular", "Reflection", "Replication"):
        layer(f"{kind}Pad{n}D", x, [1, 2] * n)
    layer(f"ConstantPad{n}D", x, [1, 2] * n, 0.5)
    places = i32(1, 1, *[2] * n, high=4**n)
    layer(f"MaxUnPool{n}D", (small, places), 2)
    function(f"max_unpool{n}d", small, places, 2)
    function(f"adaptive_avg_pool{n}d adaptive_max_pool{n}d", x, 4)
    function(f"avg_pool{n}d max_pool{n}d", x, 3, 2, 1)
    function(f"lp_pool{n}d", x, 2, 3)
    function(f"fractional_max_pool{n}d", x, 4, random_u=0.4)
    function(f"conv{n}d conv{n}d_transpose", x, f32(4, 4, *[3] * n), FOUR, 2, 1)
    function(f"dropout{n}d", x, training=False)

layer("BatchNorm SyncBatchNorm", IMAGE, 4)
layer("GroupNorm", IMAGE, 2, 4)
layer("LayerNorm", IMAGE, 6)
layer("LocalResponseNorm", IMAGE, 3)
layer("SpectralNorm", ROWS, [3, 4])
layer("ChannelShuffle Maxout PixelShuffle PixelUnshuffle Unfold", IMAGE, 2)
layer("Fold", f32(2, 8, 9), 4, 2)
layer("Unflatten", IMAGE, 1, [2, 2])
layer("Upsample UpsamplingBilinear2D UpsamplingNearest2D", IMAGE, [9, 4])
layer("Linear", SEQUENCE, 4, 3)
layer("Bilinear", (ROWS, ROWS), 4, 4, 2)
layer("Embedding", CLASSES, 4, 3)
made("Sequential", lambda kind: kind(nn.Linear(4, 3), nn.ReLU()), ROWS)
function("batch_norm", IMAGE, FOUR, POSITIVE, FOUR, FOUR)
function("instance_norm", IMAGE, None, None, FOUR, FOUR)
function("group_norm", IMAGE, 2)
function("layer_norm rms_norm", IMAGE, [6], f32(6))
function("local_response_norm", IMAGE, 3)
function("channel_shuffle maxout pixel_shuffle pixel_unshuffle unfold", IMAGE, 2)
function("fold", f32(2, 8, 9), 4, 2)
function("temporal_shift", f32(4, 4, 2, 2), 2)
function("interpolate upsample", IMAGE, [9, 4], mode="bilinear")
function("pad zeropad2d", IMAGE, [1, 0, 2, 1])
function("prelu", IMAGE, FOUR)
function("linear", SEQUENCE, f32(4, 3), f32(3))
function("bilinear", ROWS, ROWS, f32(2, 4, 4))
function("embedding", CLASSES, f32(4, 3))
function("one_hot sequence_mask", CLASSES, 5)
function("affine_grid", f32(2, 2, 3), [2, 1, 3, 4])
function("grid_sample", IMAGE, f32((2, 1), 3, 3, 2))
function("gather_tree", i64(3, 2, 2), i64(3, 2, 2, high=2))
function("class_center_sample", given([3, 1, 2], dtype="int64"), 6, 3)
CALLS["gumbel_softmax"] = Call((f32(1000, 3),), random=True)

layer("GRU LSTM SimpleRNN", SEQUENCE, 4, 3, 2, "bidirect")
layer("GRUCell LSTMCell SimpleRNNCell", ROWS, 4, 3)
made("RNN", lambda kind: kind(nn.GRUCell(4, 3)), SEQUENCE)
made("BiRNN", lambda kind: kind(nn.LSTMCell(4, 3), nn.LSTMCell(4, 3)), SEQUENCE)


def beam_search(decode):
    decoder = nn.BeamSearchDecoder(nn.GRUCell(4, 4), 0, 1, 2, nn.Embedding(6, 4), nn.Linear(4, 6))
    return lambda state: decode(decoder, state, max_step_num=4)[0]


made("dynamic_decode", beam_search, ROWS)
layer("MultiHeadAttention", SEQUENCE, 4, 2)
layer("TransformerEncoderLayer", SEQUENCE, 4, 2, 8)
layer("TransformerDecoderLayer", (SEQUENCE, SEQUENCE), 4, 2, 8)
layer("Transformer", (SEQUENCE, SEQUENCE), 4, 2, 1, 1, 8)
made("TransformerEncoder", lambda kind: kind(nn.TransformerEncoderLayer(4, 2, 8), 2), SEQUENCE)
made(
    "TransformerDecoder",
    lambda kind: kind(nn.TransformerDecoderLayer(4, 2, 8), 2),
    SEQUENCE,
    SEQUENCE,
)
function("scaled_dot_product_attention", HEADS, HEADS, HEADS, is_causal=True, training=False)
function("flash_attn_qkvpacked", f32(2, 3, 3, 2, 8), training=False)
function("flashmask_attention", HEADS, HEADS, HEADS, causal=True, training=False)

for layers, functions, inputs in (
    ("BCELoss KLDivLoss", "binary_cross_entropy kl_div", (CHANCES, CHANCES)),
    ("BCEWithLogitsLoss", "binary_cross_entropy_with_logits sigmoid_focal_loss", (ROWS, CHANCES)),
    ("MultiLabelSoftMarginLoss", "multi_label_soft_margin_loss", (ROWS, CHANCES)),
    ("PoissonNLLLoss", "poisson_nll_loss", (ROWS, CHANCES)),
    ("L1Loss MSELoss SmoothL1Loss", "l1_loss mse_loss smooth_l1_loss", (ROWS, ROWS)),
    ("CosineSimilarity PairwiseDistance", "cosine_similarity pairwise_distance", (ROWS, ROWS)),
    ("", "square_error_cost", (ROWS, ROWS)),
    ("", "log_loss", (f32(3, 1, low=0.1, high=0.9),) * 2),
    ("CrossEntropyLoss NLLLoss", "cross_entropy nll_loss", (ROWS, CLASSES)),
    ("MultiMarginLoss", "multi_margin_loss", (ROWS, CLASSES)),
    ("", "margin_cross_entropy", (CHANCES, CLASSES)),
    ("", "softmax_with_cross_entropy dice_loss", (CHANCES, i64(3, 1, high=4))),
    (
        "MultiLabelMarginLoss",
        "multi_label_margin_loss",
        (ROWS, given([[2, 0, -1, 1]] * 3, dtype="int64")),
    ),
    (
        "HingeEmbeddingLoss SoftMarginLoss",
        "hinge_embedding_loss soft_margin_loss",
        (ROWS, SIGN_ROWS),
    ),
    ("MarginRankingLoss", "margin_ranking_loss", (ROWS, ROWS, SIGN_ROWS)),
    ("CosineEmbeddingLoss", "cosine_embedding_loss", (ROWS, ROWS, SIGNS)),
    ("", "npair_loss", (ROWS, ROWS, SIGNS)),
    ("GaussianNLLLoss", "gaussian_nll_loss", (ROWS, ROWS, CHANCES)),
    ("TripletMarginLoss", "triplet_margin_loss", (ROWS,) * 3),
    ("TripletMarginWithDistanceLoss", "triplet_margin_with_distance_loss", (ROWS,) * 3),
    ("CTCLoss", "ctc_loss", CTC),
    ("RNNTLoss", "rnnt_loss", RNNT),
):
    layer(layers, inputs)
    function(functions, *inputs)
layer("HSigmoidLoss", (ROWS, i64(3, 1, high=4)), 4, 4)
function("hsigmoid_loss", ROWS, i64(3, 1, high=4), 4, f32(3, 4))
layer(
    "AdaptiveLogSoftmaxWithLoss", (ROWS, given([0, 3, 2], dtype="int64")), 4, 4, [2], div_value=2.0
)
made(
    "adaptive_log_softmax_with_loss",
    lambda loss: lambda x, label, head, down, up: loss(x, label, head, [[down, up]], [2, 4]),
    ROWS,
    given([0, 3, 2], dtype="int64"),
    f32(4, 3),
    f32(4, 2),
    f32(2, 2),
)

layer("DeformConv2D", (IMAGE, f32((2, 1), 18, 4, 4)), 4, 2, 3)
layer("PSRoIPool RoIAlign RoIPool", REGIONS, 2)
function("deform_conv2d", IMAGE, f32((2, 1), 18, 4, 4), f32(2, 4, 3, 3))
function("psroi_pool roi_align roi_pool", *REGIONS, 2)
function("box_coder", boxes(3), [0.1, 0.1, 0.2, 0.2], boxes(2))
function("prior_box", IMAGE, f32(1, 3, 24, 24), [4.0], [8.0], [2.0])
function("yolo_box", f32(2, 14, 3, 3), i32(2, 2, low=60, high=99), [10, 13, 16, 30], 2, 0.3, 32)
function(
    "yolo_loss",
    f32(2, 14, 3, 3),
    f32(2, 3, 4, low=0.1, high=0.9),
    i32(2, 3, high=2),
    *([10, 13, 16, 30], [0, 1], 2, 0.7, 32),
)
function("matrix_nms", boxes(2, 9), distinct(2, 3, 9), 0.1, 0.1, 8, 6)
function("nms", boxes(9), 0.2, distinct(9), i64(9, high=2), [0, 1], 4)
function(
    "distribute_fpn_proposals", boxes(9, largest=40), 3, 5, 4, 16, False, given([9], dtype="int32")
)
made(
    "generate_proposals",
    lambda generate: lambda *inputs: generate(*inputs, return_rois_num=True),
    *(distinct(1, 2, 3, 3), f32(1, 8, 3, 3), given([[30, 30]]), boxes(3, 3, 2)),
    f32(3, 3, 2, 4, low=0.1, high=0.3),
)
