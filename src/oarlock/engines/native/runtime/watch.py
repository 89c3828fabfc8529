"""A watchdog thread that sets the PAUSE flag of long runs, so that they can be interrupted.

Python handles a signal only on its main thread, and only between bytecodes. So a run on that thread
is paused a few times a second, and one on any thread when its deadline has passed.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from oarlock.engines.native.base.slots import PAUSE

_TICK_SECONDS = 0.02
_TICKS_BETWEEN_SIGNALS = 3
_IDLE_TICKS = 5  # after which the thread ends


class _Watched(NamedTuple):
    bases: Any
    deadline: float | None
    takes_signals: bool


class _Watch:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._runs: dict[int, _Watched] = {}
        self._is_ticking = False

    def add(self, run: _Watched) -> None:
        # No lock, since a signal's handler may start a run. A race only starts a second thread.
        self._runs[id(run)] = run
        if not self._is_ticking:
            with suppress(RuntimeError):  # With no thread to be had, runs go on to their end.
                threading.Thread(target=self._tick, name="oarlock-watch", daemon=True).start()

    def remove(self, run: _Watched) -> None:
        self._runs.pop(id(run), None)

    def _tick(self) -> None:
        ticks = idle = 0
        while True:
            self._is_ticking = True
            time.sleep(_TICK_SECONDS)
            ticks += 1
            runs = self._runs.copy().values()
            idle = 0 if runs else idle + 1
            for run in runs:
                is_late = run.deadline is not None and time.monotonic() > run.deadline
                if is_late or (run.takes_signals and ticks % _TICKS_BETWEEN_SIGNALS == 0):
                    run.bases[PAUSE] = 1
            if idle >= _IDLE_TICKS:
                self._is_ticking = False
                if not self._runs:  # One that came just now may have counted on this thread.
                    return


_watch = _Watch()
if hasattr(os, "register_at_fork"):  # Threads do not survive a fork.
    os.register_at_fork(after_in_child=_watch.reset)


@contextmanager
def watched(bases: Any, deadline: float | None) -> Iterator[None]:
    run = _Watched(bases, deadline, threading.current_thread() is threading.main_thread())
    try:
        if run.takes_signals or deadline is not None:
            _watch.add(run)
        yield
    finally:
        _watch.remove(run)
