"""Gives one type to a variable that reaches a point of the program by two paths.

A form is a `LodValue` of new values whose types cover both paths, like a phi node.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import BOOL, INT64, TensorType, join
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.common.placeholders import placeholder
from oarlock.frontends.paddle.regions.lists import deepen

# What Paddle's to_static assigns to a Python variable on the paths where it does not exist.
UNDEFINED = 1.77113e27


def defined(tensor: LodValue | None) -> LodValue | None:
    """The tensor, or None if it only marks a variable as undefined."""
    known = None if tensor is None else tensor.value.constant
    if known is None or known.size != 1 or known.dtype.kind != "f":
        return tensor
    return None if math.isclose(known.item(), UNDEFINED, rel_tol=1e-6) else tensor


def kinds_differ(a: LodValue | None, b: LodValue | None) -> bool:
    """Whether no one type covers both."""
    if a is None or b is None:
        return False
    return (a.value.dtype, a.value.type.is_list) != (b.value.dtype, b.value.type.is_list)


def ranks_differ(a: LodValue | None, b: LodValue | None) -> bool:
    known = [t.value.rank for t in (a, b) if t is not None and t.value.type.dims is not None]
    return len(set(known)) > 1


def cover(a: LodValue | None, b: LodValue | None) -> LodValue | None:
    """The form of a variable that holds either."""
    first, second = a or b, b or a
    if first is None or second is None:
        return None
    joined = join(first.value.type, second.value.type)
    depth = max(len(first.lod), len(second.lod))
    lod = tuple(Value(TensorType(INT64, (None,), is_list=joined.is_list)) for _ in range(depth))
    certain = joined.is_list or all(t is not None and t.written is None for t in (a, b))
    origin = first.origin if first.origin == second.origin else ""
    return LodValue(Value(joined), lod, origin, None if certain else Value(TensorType(BOOL, ())))


def same_form(a: LodValue | None, b: LodValue | None) -> bool:
    if a is None or b is None:
        return a is b
    outline = [(t.value.type.dims, len(t.lod), t.origin, t.written is None) for t in (a, b)]
    return outline[0] == outline[1]


def leaves(tensor: LodValue | None) -> list[Value]:
    """The values that make up a variable."""
    if tensor is None:
        return []
    return [tensor.value, *tensor.lod, *filter(None, [tensor.written])]


def assemble(form: LodValue | None, values: Iterator[Value]) -> LodValue | None:
    """The reverse of `leaves`. It takes as many of `values` as the form has."""
    if form is None:
        return None
    value, *lod = (next(values) for _ in range(1 + len(form.lod)))
    written = None if form.written is None else next(values)
    return LodValue(value, tuple(lod), form.origin, written)


def conform(g: Builder, tensor: LodValue | None, form: LodValue | None) -> list[Value]:
    """The leaves of `tensor`, with whatever it lacks of `form` filled in."""
    if tensor is None or form is None:
        return [placeholder(g, leaf.type) for leaf in leaves(form)]
    flag = None if form.written is None else tensor.written or g.constant(True)
    return leaves(deepen(g, tensor, len(form.lod))._replace(written=flag))
