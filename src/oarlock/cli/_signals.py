"""Lets a command that is terminated clean up, as one does after Ctrl-C."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
# `timeout` and a closing terminal send two at once, and the second must not stop the cleanup.
_REPEAT_SECONDS = 2


@contextmanager
def unwinding_when_terminated() -> Iterator[None]:
    """SIGTERM and SIGHUP raise KeyboardInterrupt in the block, and end the process after it."""
    received: list[tuple[int, float]] = []

    def interrupt(number: int, frame: object) -> None:
        if not received or time.monotonic() - received[-1][1] > _REPEAT_SECONDS:
            received.append((number, time.monotonic()))
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    # One that is ignored, as under `nohup`, or that a calling program handles, stays so.
    taken = [n for n in _SIGNALS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:  # The parent learns what ended the process, as if it had no handler.
            signal.raise_signal(received[0][0])
