"""Which ops propagate an operand's LoD to their results. The rules themselves need not know."""

from __future__ import annotations

import math
from collections.abc import Callable

from oarlock.core.graph import Value
from oarlock.core.types import differ
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp

_ALWAYS = """
    abs acos acosh asin asinh atan atanh brelu ceil celu cos cosh elu erf exp expm1 floor gelu
    hard_shrink hard_sigmoid hard_swish hardshrink hardsigmoid hardswish hardtanh leaky_relu log
    log10 log1p log2 logit logsigmoid mish negative pow prelu reciprocal relu relu6 relu_clipped
    round rsqrt selu sigmoid sign silu sin sinh soft_relu softplus softshrink softsign sqrt square
    stanh swish tan tanh tanh_shrink thresholded_relu trunc

    elementwise_add elementwise_div elementwise_floordiv elementwise_max elementwise_min
    elementwise_mod elementwise_mul elementwise_pow elementwise_sub add divide floor_divide maximum
    minimum multiply remainder subtract add_n sum
    equal greater_equal greater_than less_equal less_than not_equal
    bitwise_and bitwise_not bitwise_or bitwise_xor logical_and logical_not logical_or logical_xor

    assign cast clip clip_by_norm dropout fill_any_like fill_zeros_like full_like increment memcpy
    memcpy_d2h memcpy_h2d print rnn_memory_helper scale share_data stack
    calib calib_once io_copy io_copy_once layout layout_once
    dequantize_linear quantize_linear fake_dequantize_max_abs fake_quantize_abs_max
    fake_channel_wise_dequantize_max_abs fake_quantize_dequantize_abs_max
    fake_quantize_dequantize_moving_average_abs_max fake_quantize_moving_average_abs_max
    fake_quantize_range_abs_max moving_average_abs_max_scale

    add_position_encoding affine_channel argsort batch_norm batch_norm_ bilinear_tensor_product
    conv2d conv3d cos_sim cross_entropy cross_entropy2 cumsum data_norm depthwise_conv2d embedding
    fc instance_norm label_smooth layer_norm log_softmax lookup_table lookup_table_dequant
    lookup_table_v2 lrn matmul matmul_v2 mul one_hot one_hot_v2 pad2d pool2d pool3d row_conv
    sigmoid_cross_entropy_with_logits softmax softmax_with_cross_entropy sparse_conv2d top_k
    top_k_v2 topk
"""
_IF_ROWS_STAY = """
    expand expand_v2 flatten flatten2 flatten_contiguous_range pad reshape reshape2 squeeze squeeze2
    tile unsqueeze unsqueeze2
"""
_REDUCTIONS = """
    reduce_all reduce_any reduce_max reduce_mean reduce_min reduce_prod reduce_sum
"""
_SOURCE_SLOTS = ("Ids", "X", "Input", "Logits", "In", "0")


def _row_size(dims: tuple[int | None, ...] | None) -> int | None:
    known = dims is not None and all(n is not None and n >= 0 for n in dims[1:])
    return math.prod(n or 0 for n in dims[1:]) if dims and known else None


def _rows_stay(op: PaddleOp, name: str, x: Value, result: Value) -> bool:
    """False if the row count is known to change. Any user of the offsets checks them anyway."""
    before, after = x.type.dims, result.type.dims
    if before == () or after == () or (before and after and differ(before[0], after[0])):
        return False
    declared = op.scope.declaration(name)
    if op.type.startswith("reshape") and declared:
        return not differ(_row_size(before) or _row_size(declared.dims), _row_size(after))
    return True


def _spares_rows(*attributes: str) -> Callable[[PaddleOp, str, Value, Value], bool]:
    """True where an op works on axes other than the first."""

    def test(op: PaddleOp, name: str, x: Value, result: Value) -> bool:
        axes = op.attr(attributes, [])
        axes = axes if isinstance(axes, list) else [axes]
        if not axes or op.attr("reduce_all", False) or not x.type.dims:
            return False
        return all(axis % x.rank for axis in axes)

    return test


_KEEPS: dict[str, Callable[[PaddleOp, str, Value, Value], bool]] = {
    **dict.fromkeys(_ALWAYS.split(), lambda *_: True),
    **dict.fromkeys(_IF_ROWS_STAY.split(), _rows_stay),
    **dict.fromkeys(_REDUCTIONS.split(), _spares_rows("dim")),
    "slice": _spares_rows("axes"),
    "split": _spares_rows("axis"),
}


def lod_source(op: PaddleOp) -> tuple[str, LodValue] | None:
    """The operand whose LoD the op may propagate. Call it before the op overwrites that."""
    if op.type not in _KEEPS or (op.is_pir and op.type == "sum"):  # PIR's sum is a reduction
        return None
    slots = op.operation.inputs
    name = next((slots[slot][0] for slot in _SOURCE_SLOTS if slots.get(slot)), "")
    binding = op.scope.read(name)
    source = binding[0] if isinstance(binding, list) and binding else binding
    return (
        (name, source) if isinstance(source, LodValue) and (source.lod or source.origin) else None
    )


def inherit(
    op: PaddleOp, source: tuple[str, LodValue] | None, result: Value | LodValue
) -> LodValue:
    """A rule's result with the LoD that Paddle gives it. A LoD that the rule set itself stands."""
    tensor = result if isinstance(result, LodValue) else LodValue(result)
    if source is None or tensor.lod not in ((), source[1].lod):
        return tensor
    name, operand = source
    if not _KEEPS[op.type](op, name, operand.value, tensor.value):
        return tensor
    return tensor._replace(lod=operand.lod, origin=operand.origin)
