"""Pauses Python's cycle collector while a graph is built or rewritten.

The objects that such work creates all stay alive, yet each full collection would walk them again.
On a long program that takes a quarter of the time.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[None] = []


@contextmanager
def collector_paused() -> Iterator[None]:
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    try:
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    if _pauses:
        gc.enable()
        _pauses.pop()


if hasattr(os, "register_at_fork"):  # The thread that paused it does not live on in a child.
    os.register_at_fork(after_in_child=_resume)
