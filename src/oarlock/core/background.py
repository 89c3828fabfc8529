"""Does jobs on a thread, one after another, where no result has to wait for them.

The process does not exit before they are done.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

_POLL_SECONDS, _LONGEST_WAIT = 0.02, 5


class Background:
    def __init__(self) -> None:
        self._is_released = threading.Event()
        self._last: threading.Thread | None = None

    def later(self, job: Callable[[], object]) -> None:
        """The job waits for one that is due `now`, the end of the main thread, or a few seconds."""
        arguments = job, self._last, self._is_released
        thread = threading.Thread(
            target=_do, args=arguments, name="oarlock-background", daemon=False
        )
        try:
            thread.start()
            self._last = thread
        except RuntimeError:  # There is no thread to be had.
            job()

    def now(self, job: Callable[[], object]) -> None:
        self.later(job)
        self._is_released.set()

    def finish(self) -> None:
        self._is_released.set()
        if self._last:
            self._last.join()


def _do(job: Callable[[], object], before: threading.Thread | None, go: threading.Event) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    while threading.main_thread().is_alive() and time.monotonic() < deadline:
        if go.wait(_POLL_SECONDS):
            break
    if before:
        before.join()
    job()
