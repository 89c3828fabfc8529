"""Checks that can only be made at run time."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.control import Require


def require(g: Builder, x: Value, holds: Value, message: str) -> Value:
    """`x`, behind a run-time check that every element of `holds` is true."""
    if holds.constant is not None and holds.constant.all():
        return x
    return g.emit(Require(message), x, holds)
