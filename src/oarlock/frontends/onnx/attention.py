"""What the attention and rotary ops share. With heads, a tensor is [batch, head, token, size]."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import Softmax
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import positions, sizes, swap_last
from oarlock.frontends.common.layout import of_rank


class Attended(NamedTuple):
    result: Value
    scores: list[Value]  # as scaled, as capped, with the bias, and as probabilities


def split_heads(g: Builder, x: Value, heads: int | Value | None) -> Value:
    """From [batch, token, hidden], unless it has heads already."""
    if of_rank(x, 3, 4).rank == 4:
        return x
    if heads is None or (isinstance(heads, int) and heads < 1):
        raise ModelError("the number of heads is missing or is not positive")
    return g.transpose(g.reshape(x, [0, 0, heads, g.div(g.dim(x, 2), heads)]), (0, 2, 1, 3))


def merge_heads(g: Builder, x: Value) -> Value:
    return g.reshape(g.transpose(x, (0, 2, 1, 3)), [0, 0, g.mul(g.dim(x, 1), g.dim(x, 3))])


def attend(
    g: Builder,
    heads: Iterable[Value],
    scale: float | None,
    bias: Value | None,
    softcap: float = 0,
) -> Attended:
    """`heads` are the queries, the keys and the values. The bias broadcasts against the scores."""
    queries, keys, values = heads
    factor = scale or g.div(1, g.apply("sqrt", g.cast(g.dim(queries, 3), queries.dtype)))
    scaled = g.mul(_by_groups(g, queries, swap_last(g, keys)), factor)
    capped = g.mul(g.apply("tanh", g.div(scaled, softcap)), softcap) if softcap > 0 else scaled
    biased = g.add(capped, g.cast(bias, capped.dtype)) if bias else capped
    chances = g.emit(Softmax(3), biased)
    return Attended(_by_groups(g, chances, values), [scaled, capped, biased, chances])


def _by_groups(g: Builder, left: Value, right: Value) -> Value:
    """Neighboring heads on the left share one on the right, which is not repeated."""
    if left.shape[1] == right.shape[1] is not None:
        return g.matmul(left, right)
    groups, leading = g.dim(right, 1), sizes(g, left, range(3))
    shape = [g.dim(left, 0), groups, g.div(g.dim(left, 1), groups), sizes(g, left, (2, 3))]
    product = g.matmul(g.reshape(left, shape, zero_copies=False), g.unsqueeze(right, [2]))
    return g.reshape(product, [leading, g.dim(right, 3)], zero_copies=False)


def as_bias(g: Builder, is_seen: Value, like: Value, hidden: float = -math.inf) -> Value:
    return g.where(is_seen, g.constant(0, like.dtype), hidden)


def total_bias(g: Builder, parts: Iterable[Value | None]) -> Value | None:
    given = [part for part in parts if part]
    return reduce(g.add, given) if given else None


def by_batch(g: Builder, numbers: Value) -> Value:
    """One number for each sequence, shaped to broadcast against the scores."""
    return g.reshape(g.cast(numbers, "int64"), [-1, 1, 1, 1])


def window_bias(
    g: Builder, queries: Value, keys: Value, offset: int | Value, before: int, after: int
) -> Value | None:
    """Query n sees the keys that far around key `offset + n`. A negative reach has no limit."""
    own = g.add(g.unsqueeze(positions(g, g.dim(queries, 2)), [1]), offset)
    ahead = g.sub(positions(g, g.dim(keys, 2)), own)
    tests = [g.apply("less_equal", ahead, after)] if after >= 0 else []
    tests += [g.apply("greater_equal", ahead, -before)] if before >= 0 else []
    return as_bias(g, reduce(partial(g.apply, "and"), tests), queries) if tests else None


def rotated(
    g: Builder, x: Value, cos: Value, sin: Value, is_interleaved: bool, size: int | Value
) -> Value:
    """Turns the first `size` numbers of each head. `cos` and `sin` are [batch, token, pair]."""
    half = g.div(g.ints([size]), 2)
    cos, sin = (g.unsqueeze(g.narrow(each, 2, 0, half), [1]) for each in (cos, sin))
    if is_interleaved:
        a, b = (g.slice(x, [3], [first], [size], [2]) for first in (0, 1))
    else:
        a, b = g.narrow(x, 3, 0, half), g.narrow(x, 3, half, size)
    turned = [g.sub(g.mul(a, cos), g.mul(b, sin)), g.add(g.mul(a, sin), g.mul(b, cos))]
    if is_interleaved:
        pairs = g.concat([g.unsqueeze(each, [4]) for each in turned], 4)
        turned = [g.reshape(pairs, [0, 0, 0, size])]
    return g.concat([*turned, g.narrow(x, 3, size)], 3)
