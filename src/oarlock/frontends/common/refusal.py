"""The one error for all the ops of a model that have no rule."""

from __future__ import annotations

from collections import Counter

from oarlock.errors import UnsupportedError


def refuse_ops(missing: Counter[str]) -> None:
    if missing:
        listed = ", ".join(f"{name} ({count})" for name, count in sorted(missing.items()))
        raise UnsupportedError(f"unsupported ops, with their counts: {listed}")
