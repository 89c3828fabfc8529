"""The attention ops that ONNX Runtime's optimizers write."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.types import INT64
from oarlock.frontends.common.axes import positions, sizes, within
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.onnx.attention import (
    as_bias,
    attend,
    by_batch,
    merge_heads,
    rotated,
    split_heads,
    total_bias,
    window_bias,
)
from oarlock.frontends.onnx.contrib import microsoft
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.rules.dynamic_quantization import scaled_matmul


def _parts(g: Builder, x: Value, widths: Sequence[int | Value]) -> list[Value]:
    edges = accumulate((g.ints([width]) for width in widths), g.add, initial=g.ints([0]))
    return [g.narrow(x, -1, start, end) for start, end in pairwise(edges)]


def _padding_bias(node: NodeReader, g: Builder, mask: Value, keys: Value) -> Value:
    """From each sequence's length, or from ones for the keys to be seen."""
    if of_rank(mask, 1, 2, 3).rank > 1:
        is_seen = g.unsqueeze(g.apply("greater", mask, 0), range(1, 5 - mask.rank))
    else:
        has_lengths = g.apply("equal", g.dim(mask, 0), g.dim(keys, 0))
        mask = require(g, mask, has_lengths, "a mask of starts and ends is not supported")
        is_seen = g.apply("less", positions(g, g.dim(keys, 2)), by_batch(g, mask))
    return as_bias(g, is_seen, keys, node.attr("mask_filter_value"))


def _multi_head(
    node: NodeReader,
    g: Builder,
    projected: Sequence[Value],
    past: Sequence[Value],
    mask: Value | None,
    bias: Value | None,
) -> list[Value]:
    """The result, and all the keys and the values so far."""
    queries, *cache = (split_heads(g, x, node.attr("num_heads")) for x in projected)
    keys, values = (g.concat(pair, 2) for pair in zip(past, cache)) if past else cache
    causal = None
    if node.attr("unidirectional"):
        # A lone query sees every key, also where those did not come as a past.
        is_lone = g.apply("equal", g.dim(queries, 2), 1)
        offset = g.where(is_lone, g.dim(keys, 2), g.dim(past[0], 2) if past else 0)
        causal = window_bias(g, queries, keys, offset, -1, 0)
    bias = total_bias(g, [mask and _padding_bias(node, g, mask, keys), causal, bias])
    y = attend(g, (queries, keys, values), node.attr("scale"), bias).result
    return [merge_heads(g, y), keys, values]


@lowers_onnx(*microsoft("Attention", "QAttention"))
def packed_attention(node: NodeReader, g: Builder) -> list[Value]:
    x, weight, shift = of_rank(node.input(0), 3), node.input(1), node.optional(2)
    if node.type.endswith("QAttention"):
        mask, left_zero, right_zero, past = map(node.optional, range(5, 9))
        scales, bias = (node.input(3), node.input(4)), None
        joined = scaled_matmul(g, (x, weight), scales, (left_zero, right_zero))
    else:
        node.refuse_inputs(6, "past_sequence_length")
        joined, (mask, past, bias) = g.matmul(x, weight), map(node.optional, range(3, 6))
    widths = node.attr("qkv_hidden_sizes") or [g.div(g.dim(weight, 1), 3)] * 3
    projected = _parts(g, g.add(joined, shift) if shift else joined, widths)
    pasts = [g.gather(past, g.constant(n, INT64)) for n in (0, 1)] if past else []
    y, *cache = _multi_head(node, g, projected, pasts, mask, bias)
    return [y, g.concat([g.unsqueeze(each, [0]) for each in cache], 0)] if node.wants(1) else [y]


@lowers_onnx(*microsoft("MultiHeadAttention"))
def multi_head_attention(node: NodeReader, g: Builder) -> list[Value]:
    node.refuse_inputs(8, "past_sequence_length", "cache_indirection")
    projected = [of_rank(node.input(0), 3), node.input(1), node.input(2)]
    if shifts := node.optional(3):  # Keys and values that come with heads have had theirs.
        flat = [x for x in projected if x.rank == 3]
        shifted = map(g.add, flat, _parts(g, shifts, [g.dim(x, 2) for x in flat]))
        projected[: len(flat)] = shifted
    past = [node.input(6), node.input(7)] if node.optional(6) else []
    return _multi_head(node, g, projected, past, node.optional(4), node.optional(5))


@lowers_onnx(*microsoft("GroupQueryAttention"), ignores=["qk_norm_epsilon", "smooth_softmax"])
def group_query_attention(node: NodeReader, g: Builder) -> list[Value]:
    others = "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"
    node.refuse_inputs(11, "head_sink", *others)
    if node.attr("smooth_softmax") > 0:
        raise node.unsupported("smooth_softmax")
    x, counts = of_rank(node.input(), 3), [node.attr("num_heads"), *[node.attr("kv_num_heads")] * 2]
    if node.optional(1):
        projected = [x, node.input(1), node.input(2)]
    else:
        projected = _parts(g, x, [g.mul(g.div(g.dim(x, 2), sum(counts)), n) for n in counts])
    queries, keys, values = (split_heads(g, *pair) for pair in zip(projected, counts))
    tokens, total = g.dim(x, 1), g.ints(node.input(6))
    # A first prompt may be padded, so its lengths say nothing of a past.
    earlier = g.sub(g.add(by_batch(g, node.input(5)), 1), tokens)
    earlier = g.where(g.apply("equal", tokens, total), 0, earlier)
    if node.attr("do_rotary"):
        places = node.optional(9) or g.add(g.reshape(earlier, [-1, 1]), positions(g, tokens))
        cos, sin = (g.gather(node.input(n), of_rank(places, 2), wraps=False) for n in (7, 8))
        form = bool(node.attr("rotary_interleaved")), g.mul(g.dim(cos, 2), 2)
        queries, keys = (rotated(g, each, cos, sin, *form) for each in (queries, keys))
    if node.optional(3):
        keys = _appended(g, node.input(3), keys, earlier, total)
        values = _appended(g, node.input(4), values, earlier, total)
    causal = window_bias(g, queries, keys, earlier, node.attr("local_window_size") - 1, 0)
    if bias := node.optional(10):
        bias = g.pad(of_rank(bias, 4), {3: (0, g.sub(g.dim(keys, 2), g.dim(bias, 3)))})
    bias = total_bias(g, [causal, bias])
    y = attend(g, (queries, keys, values), node.attr("scale"), bias, node.attr("softcap")).result
    return [merge_heads(g, y), keys, values]


def _appended(g: Builder, past: Value, new: Value, earlier: Value, total: Value) -> Value:
    """Each sequence's `earlier` tokens, then its new ones, then zeros."""
    held, tokens = g.dim(past, 2), g.dim(new, 2)
    room = g.apply("max", held, total)
    fits = within(g, earlier, 0, g.add(g.apply("min", held, g.sub(room, tokens)), 1))
    earlier = require(g, earlier, fits, "seqlens_k does not suit the past and the total length")
    places = g.unsqueeze(positions(g, room), [1])
    following = g.add(held, g.apply("min", g.sub(places, earlier), tokens))
    sources = g.where(g.apply("less", places, earlier), places, following)
    joined = g.pad(g.concat([past, new], 2), {2: (0, 1)})
    indices = g.expand(sources, [sizes(g, new, (0, 1)), room, g.dim(new, 3)])
    return g.emit(GatherElements(2), joined, indices)
