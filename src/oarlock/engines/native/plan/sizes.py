"""Arithmetic on sizes."""

from __future__ import annotations

larger, smaller = max, min


def ceil_div(a: int, b: int) -> int:
    return (a + (b - 1)) // b


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple
