"""PaddleSlim's QDQ ops. Lite deletes them, and moves their scales into the layers."""

from __future__ import annotations

import numpy as np

from oarlock.core.ops.quantize import Dequantize
from oarlock.core.types import FLOAT32, Array
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.forms.quantized import LEVELS, linear
from oarlock.writers.pdmodel.workarounds.site import Site, Workaround

_WEIGHT_SLOTS = {
    **dict.fromkeys(("conv2d", "depthwise_conv2d"), "filter"),
    **dict.fromkeys(("conv2d_transpose", "depthwise_conv2d_transpose"), "filter"),
    **dict.fromkeys(("mul", "matmul", "matmul_v2"), "y"),
    **dict.fromkeys(("lookup_table", "lookup_table_v2"), "w"),
}
_BLOCK = 32  # elements


def _pair(op: Site, d: Draft) -> str | None:
    """Lite recognizes a QDQ pair only if it has one scale variable and no reader in between."""
    first, scale = op.producers.get(op.x), op.operand("scale")
    if first is None or first.type != "quantize_linear":
        return None
    (own_scale,) = first.inputs["Scale"]
    if own_scale == scale and len(op.readers[op.x]) == 1:
        return None
    if own_scale != scale and not _are_equal(d.weights.get(own_scale), d.weights.get(scale)):
        return None
    slots = {"X": first.inputs["X"], "Scale": scale, "ZeroPoint": op.operand("zeropoint")}
    return op.on(d, d.op(first.type, first.attrs, FLOAT32, **slots))


def _are_equal(a: Array | None, b: Array | None) -> bool:
    return a is not None and b is not None and np.array_equal(a, b)


def _integer_weights(op: Site, d: Draft) -> str | None:
    """Lite reads the stored bytes as int8."""
    stored = d.weights.get(op.x)
    if stored is None or stored.dtype != FLOAT32 or op.attr("only_observer"):
        return None
    with np.errstate(invalid="ignore"):
        integers = stored.astype(np.int8)
    return op.on(d, d.weight(integers, f"{op.x}.int8")) if (integers == stored).all() else None


def _layer(op: Site, d: Draft) -> str | None:
    """Lite applies per-filter scales correctly only in a plain convolution of int8 inputs.

    Elsewhere it takes the first scale for all, or on x86 mixes up those of a dense layer.
    """
    slot = _WEIGHT_SLOTS[op.type]
    source = op.producers.get(op.operand(slot))
    if source is None or source.type != "dequantize_linear" or source.attrs["only_observer"]:
        return None
    stored, bounds = (d.weights.get(source.inputs[name][0]) for name in ("X", "Scale"))
    if stored is None or bounds is None or stored.dtype != np.int8 or (bounds == 1).all():
        return None
    axis, levels = source.attrs["quant_axis"], (1 << source.attrs["bit_length"] - 1) - 1
    is_conv = op.type in ("conv2d", "depthwise_conv2d")
    if levels != LEVELS or axis not in (-1, _filter_axis(op, stored)):
        meaning = Dequantize(None if axis < 0 else axis, levels)
        floats = meaning.compute(stored, bounds.reshape(() if axis < 0 else -1))
        op.inputs[slot] = [d.weight(floats, source.inputs["X"][0])]
        return op.on(d, op.x)
    if is_conv and op.producer_type(op.x) == "dequantize_linear":
        return _with_bias(op, d, len(stored))
    op.inputs[slot] = [unscaled(d, source.inputs["X"][0], bounds.size, axis, op.type)]
    return rescaled(d, op.on(d, op.x), bounds.ravel(), op.type, op.attrs.get("groups", 1))


def _with_bias(op: Site, d: Draft, filters: int) -> str | None:
    """Lite's int8 kernel for x86 always reads a bias if the convolution is grouped."""
    readers = [reader.type for reader in op.readers.get(op.outputs["output"][0], ())]
    if op.attr("groups") == 1 or readers in (["elementwise_add"], ["batch_norm"]):
        return None
    zeros = d.weight(np.zeros(filters, FLOAT32))
    return d.op("elementwise_add", {"axis": 1}, X=op.on(d, op.x), Y=zeros)


def _filter_axis(op: Site, weight: Array) -> int | None:
    """The weight's axis that becomes the result's channels."""
    if "conv" in op.type:
        return int(op.type.endswith("transpose"))
    is_transposed = op.attrs.get("transy") or op.attrs.get("transposey")
    return int(not is_transposed) if weight.ndim == 2 else None


def is_right_on_x86(integers: Array, groups: int) -> bool:
    """Whether Lite's int8 convolution with these filters is correct for any input.

    It misquantizes what is left of an input after the last whole block, and it adds the products
    of neighboring terms in 16 bits.
    """
    terms = integers.reshape(len(integers), -1).astype(np.int32)
    largest = np.abs(terms[:, :-1:2] + terms[:, 1::2]).max(initial=0)
    return bool(integers.shape[1] * groups % _BLOCK == 0 and largest <= 128)


def unscaled(d: Draft, integers: str, count: int, axis: int, layer_type: str) -> str:
    """A weight whose `count` scales are all 1. `rescaled` applies the true ones to the result."""
    if layer_type.endswith("transpose"):  # Its groups share scales, which Lite does not expect.
        count, axis = 1, -1
    return linear(d, "dequantize_linear", integers, np.ones(count), axis, stem="ones")


def rescaled(d: Draft, y: str, bounds: Array, layer_type: str, groups: int) -> str:
    if layer_type.endswith("transpose") and bounds.size > 1:
        bounds = np.tile(bounds, groups)
    axis = 1 if "conv" in layer_type else -1
    return d.op("elementwise_mul", {"axis": axis}, FLOAT32, X=y, Y=d.weight(bounds, "scale"))


WORKAROUNDS: list[tuple[str, Workaround]] = [
    ("dequantize_linear", _pair),
    ("dequantize_linear", _integer_weights),
    (" ".join(_WEIGHT_SLOTS), _layer),
]
