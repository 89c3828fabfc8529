"""Convolutions, pooling, norms, activations and recurrent layers."""

from __future__ import annotations

from oarlock.core.types import FLOAT32
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.whole import write_whole
from oarlock.writers.pdmodel.workarounds.site import InParts, Site, Workaround, negated, transposed

_FIRST_LAYOUTS = {"NHWC": "NCHW", "NDHWC": "NCDHW"}
_WITH_LAYOUT = (
    "conv2d depthwise_conv2d conv3d conv2d_transpose depthwise_conv2d_transpose conv3d_transpose "
    "pool2d pool3d batch_norm group_norm pixel_shuffle nearest_interp nearest_interp_v2 "
    "bilinear_interp bilinear_interp_v2"
)
_ACTIVATIONS = (
    *("relu", "relu6", "leaky_relu", "prelu", "hard_swish", "hard_sigmoid"),
    *("sigmoid", "swish", "tanh", "abs"),
)
_AFFINE = ("elementwise_add", "elementwise_mul", "batch_norm", "scale", "dropout")
_MOST_FUSED = 8  # ops after a convolution
_USUAL_THRESHOLD = 20  # Above it, softplus(x) rounds to x.


def _nhwc(op: Site, d: Draft) -> str | None:
    """Lite takes every image for NCHW, and so do the optimizers that fold a bias or a norm."""
    key = "dataformat" if "dataformat" in op.attrs else "datalayout"
    if op.attrs[key] not in _FIRST_LAYOUTS or len(op.attrs.get("paddings", ())) > 6:
        return None
    rank = len(d.dims(op.x))
    is_volume = "3d" in op.type
    layout = {key: _FIRST_LAYOUTS[op.attrs[key]] if is_volume else "NCHW"}
    result = op.on(d, transposed(d, op.x, [0, rank - 1, *range(1, rank - 1)]), **layout)
    return transposed(d, result, [0, *range(2, rank), 1])


def _padded(d: Draft, x: str, top: int, bottom: int, left: int, right: int) -> str:
    """An NCHW image in a border of zeros, by the only op for it that every reader has."""
    volume = d.op("unsqueeze2", {"axes": [2]}, X=x)
    volume = d.op("pad3d", {"paddings": [left, right, top, bottom, 0, 0]}, X=volume)
    return d.op("squeeze2", {"axes": [2]}, X=volume)


def _four_sides(paddings: list[int]) -> list[int]:
    """Top, bottom, left and right."""
    return list(paddings) if len(paddings) == 4 else [n for n in paddings for _ in range(2)]


def _shared_filter(op: Site, d: Draft) -> str | None:
    """Optimizers fold what follows a convolution into its filter, whatever else reads that."""
    name = op.operand("filter")
    if name not in d.weights or len(op.readers[name]) < 2:
        return None
    readers = op.readers.get(op.outputs["output"][0], [])
    if len(readers) == 1 and readers[0].type == "elementwise_add":  # its bias
        readers = op.readers.get(readers[0].writes()[0], [])
    if len(readers) != 1 or readers[0].type not in (*_AFFINE, "affine_channel", "conv2d"):
        return None
    op.inputs["filter"] = [d.weight(d.weights[name], name)]
    return op.on(d, op.x)


def _scale_after_activation(op: Site, d: Draft) -> str | None:
    """Lite folds an activation into a convolution, then this too, as if it came first."""
    if (op.attr("scale"), op.attr("bias")) == (1, 0):
        return None
    source, is_activated = op.producers.get(op.x), False
    for _ in range(_MOST_FUSED):
        if source is None or source.type not in (*_ACTIVATIONS, *_AFFINE):
            break
        # It takes x * sigmoid(x) for an activation too.
        operands = {source.type, *map(op.producer_type, source.reads())}
        is_activated |= not operands.isdisjoint(_ACTIVATIONS)
        source = op.producers.get(source.inputs["X"][0])
    is_fused = is_activated and source is not None and source.type.endswith("conv2d")
    return op.on(d, d.op("assign", X=op.x)) if is_fused else None


def _row_after_convolution(op: Site, d: Draft) -> str | None:
    """Lite takes any vector for the bias, if the width happens to equal the channels."""
    vector, source = d.weights.get(op.operand("y")), op.producer_type(op.x)
    if vector is None or vector.ndim != 1 or vector.size == 1 or op.attr("axis") == 1:
        return None
    if len(d.dims(op.x)) != 4 or not ("conv2d" in source or source in _AFFINE):
        return None
    return op.on(d, d.op("assign", X=op.x))


def _average_with_padding(op: Site, d: Draft) -> str | None:
    """oneDNN counts other places than Paddle, where a window passes the end of even padding."""
    is_plain = not (op.attr("adaptive") or op.attr("global_pooling"))
    if op.attr("pooling_type") != "avg" or op.attr("exclusive") or not is_plain:
        return None
    algorithm, sides = op.attr("padding_algorithm"), _four_sides(op.attr("paddings"))
    if algorithm == "VALID" or (algorithm == "EXPLICIT" and not any(sides)):
        return op.on(d, op.x, exclusive=True)
    if algorithm != "EXPLICIT" or len(sides) != 4:
        return None
    # After the image, Paddle counts as much padding as there is before it.
    top, bottom, left, right = sides
    if op.attr("ceil_mode") and (bottom < top or right < left):
        return None
    if not op.attr("ceil_mode") and bottom <= top and right <= left:
        return None
    x = _padded(d, op.x, top, min(top, bottom), left, min(left, right))
    return op.on(d, x, exclusive=True, paddings=[0, max(bottom - top, 0), 0, max(right - left, 0)])


def _unused_indices(op: Site, d: Draft) -> str | None:
    """With indices, Lite misreads paddings that differ in height and width."""
    if op.is_read("mask") or op.attr("adaptive"):
        return None
    op.becomes("pool2d")
    return op.on(d, op.x, pooling_type="max")


def _norm(op: Site, d: Draft) -> None:
    """oneDNN and Lite need a scale and a bias, and Lite an image for all but layer_norm."""
    needs_image = op.type in ("group_norm", "instance_norm")
    if not {"scale", "bias"} <= op.inputs.keys() or (needs_image and len(d.dims(op.x)) != 4):
        raise InParts


def _softmax(op: Site, d: Draft) -> str | None:
    """Lite's x86 kernel is right on the last axis only.

    If that is named -1, Lite also drops any two transposes around the op.
    """
    if not (dims := d.dims(op.x)):
        return None
    if len(dims) == 1:  # And there it needs two axes.
        row = d.op("unsqueeze2", {"axes": [0]}, X=op.x)
        return d.op("squeeze2", {"axes": [0]}, X=op.on(d, row, axis=1))
    last = len(dims) - 1
    axis = op.attr("axis") % (last + 1)
    if axis == last:
        is_fused = op.attr("axis") == -1 and op.producer_type(op.x).startswith("transpose")
        return op.on(d, op.x, axis=last) if is_fused else None
    order = [{axis: last, last: axis}.get(each, each) for each in range(last + 1)]
    return transposed(d, op.on(d, transposed(d, op.x, order), axis=last), order)


def _log_softmax(op: Site, d: Draft) -> str | None:
    """Lite takes the logarithm last, which gives minus infinity for an unlikely class."""
    if op.dtype != FLOAT32 or not d.dims(op.x):
        return None
    along = {"dim": [op.attr("axis")], "keep_dim": True}
    shifted = d.op("elementwise_sub", X=op.x, Y=d.op("reduce_max", along, X=op.x))
    total = d.op("reduce_sum", along, X=d.op("exp", X=shifted))
    return d.op("elementwise_sub", X=shifted, Y=d.op("log", X=total))


def _steep_leak(op: Site, d: Draft) -> str | None:
    """Lite takes the larger of x and alpha * x."""
    if op.attr("alpha") <= 1:
        return None
    below = d.op("scale", {"scale": op.attr("alpha")}, X=d.op("relu", X=negated(d, op.x)))
    return d.op("elementwise_sub", X=d.op("relu", X=op.x), Y=below)


def _prelu(op: Site, d: Draft) -> None:
    """Lite is right only with one slope, or one for each channel of NCHW."""
    is_last = op.attr("mode") == "channel" and not op.attr("data_format").startswith("NC")
    if is_last or op.attr("mode") == "element":
        raise InParts


def _low_threshold(op: Site, d: Draft) -> None:
    """oneDNN and Lite ignore the threshold of mish and softplus."""
    if 0 < op.attr("threshold") < _USUAL_THRESHOLD:
        raise InParts


def _oblong_grid(op: Site, d: Draft) -> None:
    """Lite takes a YOLO grid for a square."""
    dims = op.expected_dims(op.x)
    if dims is None or not dims[2] == dims[3] > 0:
        raise InParts


def _reversed_layer(op: Site, d: Draft) -> None:
    """oneDNN runs a reversed recurrent layer forward."""
    if not op.attr("is_reverse"):
        return
    op.inputs["x"] = [d.op("sequence_reverse", X=op.x)]
    wanted = {slot: op.outputs[slot][0] for slot in ("hidden", "cell") if op.is_read(slot)}
    op.outputs |= {slot: [d.variable(op.type)] for slot in wanted}
    op.set(is_reverse=False)
    write_whole(op, d)
    for slot, name in wanted.items():
        d.add("sequence_reverse", {"X": op.outputs[slot]}, {"Y": name})


WORKAROUNDS: list[tuple[str, Workaround]] = [
    (_WITH_LAYOUT, _nhwc),
    ("conv2d depthwise_conv2d conv3d conv2d_transpose", _shared_filter),
    ("scale", _scale_after_activation),
    ("elementwise_add", _row_after_convolution),
    ("pool2d", _average_with_padding),
    ("max_pool2d_with_index", _unused_indices),
    ("batch_norm group_norm instance_norm layer_norm", _norm),
    ("softmax", _softmax),
    ("log_softmax", _log_softmax),
    ("leaky_relu", _steep_leak),
    ("prelu", _prelu),
    ("mish softplus", _low_threshold),
    ("yolo_box", _oblong_grid),
    ("fusion_gru fusion_lstm", _reversed_layer),
]
