"""The standard's attention, rotary embedding and KV cache."""

from __future__ import annotations

import math

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.types import BOOL, check_axis
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import on_axis, positions, within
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


@lowers_onnx("Attention", ignores=["softmax_precision"])  # It is at least float32.
def attention(node: NodeReader, g: Builder) -> list[Value]:
    queries = split_heads(g, node.input(0), node.attr("q_num_heads"))
    keys, values = (split_heads(g, node.input(n), node.attr("kv_num_heads")) for n in (1, 2))
    mask, past_keys, past_values, lengths = map(node.optional, range(3, 7))
    offset: int | Value = 0
    if past_keys or past_values:
        if lengths:
            raise ModelError("it cannot take both a past and nonpad_kv_seqlen")
        offset = g.dim(node.input(4), 2)
        keys, values = g.concat([node.input(4), keys], 2), g.concat([node.input(5), values], 2)
    if lengths:
        offset = g.sub(lengths := by_batch(g, lengths), g.dim(queries, 2))
    if mask:
        mask = as_bias(g, mask, queries) if mask.dtype == BOOL else g.cast(mask, queries.dtype)
        lacking = g.apply("max", g.sub(g.dim(keys, 2), g.dim(mask, -1)), 0)
        mask = g.pad(mask, {mask.rank - 1: (0, lacking)}, -math.inf)
    before, after = (node.attr(f"{side}_window_size", -1) for side in ("left", "right"))
    window = window_bias(g, queries, keys, offset, before, 0 if node.attr("is_causal") else after)
    filled = lengths and as_bias(g, g.apply("less", positions(g, g.dim(keys, 2)), lengths), queries)
    bias = total_bias(g, [mask, window, filled])
    y, scores = attend(g, (queries, keys, values), node.attr("scale"), bias, node.attr("softcap"))
    if bias and (mask or lengths or before >= 0):  # A query that sees no key gives zeros.
        is_blind = g.apply("equal", g.reduce("max", bias, [-1], keepdims=True), -math.inf)
        y, scores[-1] = (g.where(is_blind, 0, each) for each in (y, scores[-1]))
    shown = node.choice("qk_matmul_output_mode", dict(enumerate(scores)))
    return [merge_heads(g, y) if node.input().rank == 3 else y, keys, values, shown]


@lowers_onnx("RotaryEmbedding", *microsoft("RotaryEmbedding"))
def rotary_embedding(node: NodeReader, g: Builder) -> Value:
    given, heads, size = node.input(), node.attr("num_heads"), node.attr("rotary_embedding_dim")
    if node.type == "RotaryEmbedding":
        tables, places = (node.input(1), node.input(2)), node.optional(3)
    else:
        tables, places = (node.input(2), node.input(3)), node.input(1)
        size = size or g.mul(g.dim(tables[0], 1), 2)
        heads = heads or g.div(g.dim(given, -1), size)
    x = split_heads(g, given, heads)
    if places and places.rank < 2:  # It is the first token's.
        places = g.unsqueeze(g.add(positions(g, g.dim(x, 2)), places), [0])
    cos, sin = (of_rank(g.gather(t, places, wraps=False) if places else t, 3) for t in tables)
    y = rotated(g, x, cos, sin, bool(node.attr("interleaved")), size or g.dim(x, 3))
    return merge_heads(g, y) if given.rank == 3 else y


@lowers_onnx("TensorScatter")
def write_cache(node: NodeReader, g: Builder) -> Value:
    cache, update, starts = node.input(0), node.input(1), node.optional(2) or g.ints([0])
    axis = check_axis(node.attr("axis"), cache.rank)
    room, count = g.dim(cache, axis), g.dim(update, axis)
    is_circular = node.choice("mode", {"linear": False, "circular": True})
    fits = within(g, g.ints([0]) if is_circular else starts, 0, g.add(g.sub(room, count), 1))
    starts = require(g, starts, fits, "the update does not fit into the cache")
    places = on_axis(g, positions(g, room), axis, cache.rank)
    sources = g.sub(places, on_axis(g, starts, 0, cache.rank))
    sources = g.apply("mod", sources, room) if is_circular else sources
    is_new = within(g, sources, 0, count)
    indices = g.expand(g.where(is_new, sources, 0), g.shape(cache))
    return g.where(is_new, g.emit(GatherElements(axis), update, indices), cache)
