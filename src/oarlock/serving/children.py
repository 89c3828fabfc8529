"""Child processes that parse uploaded files, within limits on memory and time.

A small PDF can make PDFium allocate without bound, in a call that cannot be interrupted. So
documents and unusual images are opened only in child processes, which a watchdog kills. Under
an rlimit, PDFium could skip an image that it fails to allocate, and give a blank page.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil  # type: ignore[import-untyped]

from oarlock.errors import InputError, LimitError, OarlockError
from oarlock.serving.child_main import ChildTask, Command
from oarlock.serving.deadlines import Deadline
from oarlock.serving.limits import RequestLimits

_IDLE_BYTES = 150_000_000  # a process with its libraries and fonts
_BYTES_PER_FILE_BYTE = 8
_BYTES_PER_PIXEL = 30  # A transparent JPEG 2000 image takes 28.
_PIPE_BYTES = 1 << 20  # so that a page crosses in few writes
_WATCH_SECONDS = 0.02
_IDLE_SECONDS = 30  # after which processes with no task are ended
_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",
    # So that glibc keeps one page's memory for the next, and does not fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; from oarlock.serving.child_main import main; main()"
)


class ChildPool:
    """Starts processes as they are needed, at most one for each thread.

    Between a document's pages, its process is idle and keeps the file open. Another request takes
    that process only if it has no other choice, and the file is then sent again.
    """

    def __init__(self, limits: RequestLimits, size: int) -> None:
        self._limits, self._size = limits, size
        self._idle: list[_Child] = []
        self._busy: dict[_Child, tuple[Deadline, int]] = {}  # with the bytes that it may hold
        self._changed = threading.Condition()
        threading.Thread(target=self._watch, name="oarlock-watchdog", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def borrow(self, owner: object, task: ChildTask, deadline: Deadline) -> Iterator[_Child]:
        """A process that has `owner`'s task under way, or else one that has no task."""
        most_bytes = _IDLE_BYTES + _BYTES_PER_FILE_BYTE * task.nbytes
        child = self._take(owner, deadline, most_bytes + _BYTES_PER_PIXEL * self._limits.pixels)
        try:
            yield child
        finally:
            with self._changed:
                del self._busy[child]
                # Past the deadline, `release` may have been called already.
                if is_kept := child.is_reusable and not (child.owner and deadline.is_over):
                    self._idle.append(child)
            if not is_kept:
                child.close()

    def release(self, owner: object) -> None:
        """Ends the idle processes of `owner`, without blocking."""
        with self._changed:
            for child in [child for child in self._idle if child.owner is owner]:
                self._idle.remove(child)
                threading.Thread(target=child.close, daemon=True).start()

    def _take(self, owner: object, deadline: Deadline, most_bytes: int) -> _Child:
        while True:
            with self._changed:
                child = self._choose(owner)
                is_clean = child.owner is None or child.owner is owner
                self._busy[child] = deadline, most_bytes if is_clean else sys.maxsize
                self._changed.notify()
            if not is_clean:  # The other request's memory must not count against this one.
                child.reset()
            with self._changed:
                if child.is_reusable or deadline.is_over:
                    self._busy[child] = deadline, most_bytes
                    return child
                del self._busy[child]
            child.close()

    def _choose(self, owner: object) -> _Child:
        for child in [child for child in self._idle if not child.is_alive]:
            self._idle.remove(child)
            child.close()
        choices = [child for each in (owner, None) for child in self._idle if child.owner is each]
        if not choices and (not self._idle or len(self._idle) + len(self._busy) < self._size):
            return _Child()
        self._idle.remove(child := (choices or self._idle)[0])
        return child

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._changed:
                if not self._changed.wait_for(lambda: self._busy, _IDLE_SECONDS):
                    self.release(None)
                for child, (deadline, most_bytes) in self._busy.items():
                    if deadline.is_over:
                        child.kill("decoding the file went past the timeout")
                    elif child.resident_bytes > most_bytes:
                        child.kill(
                            f"decoding the file takes over {most_bytes // 10**6:,} MB of memory, "
                            f"the most for its size at --max-megapixels {self._limits.megapixels:g}"
                        )


class _Child:
    def __init__(self) -> None:
        self._process: Any = psutil.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **_VARIABLES},
            start_new_session=True,  # out of Ctrl-C's reach
        )
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # A user's pipes have a quota.
                for pipe in (self._process.stdin, self._process.stdout):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.owner: object = None  # of the task that is under way
        self.is_reusable = True
        self._killed_for: str | None = None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def resident_bytes(self) -> int:
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:  # It has ended.
            return 0

    def next_reply(self, owner: object, task: ChildTask, deadline: Deadline) -> Any:
        """The next reply of `owner`'s task, which is sent unless this process has it already."""
        command: Command = "next" if self.owner is owner else task
        self.owner = owner
        reply = self._ask(command, deadline.seconds_left)
        try:
            if isinstance(reply, Exception):
                self.reset()
                raise reply
            return reply
        finally:
            del reply  # or the error's traceback would keep itself, and the file, alive

    def reset(self) -> None:
        """Frees its task. A process that stays large is not used again."""
        self.owner = None
        with suppress(OarlockError):
            self._ask("reset", 0)
        self.is_reusable &= self.resident_bytes < _IDLE_BYTES

    def _ask(self, command: Command, seconds: float) -> object:
        try:
            pickle.dump((command, max(seconds, 0)), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except BaseException as error:
            self.is_reusable = False
            if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                raise
        if self._killed_for:
            raise LimitError(self._killed_for)
        raise InputError("the decoder crashed on the file, or ran out of memory")

    def kill(self, cause: str) -> None:
        self._killed_for, self.is_reusable = self._killed_for or cause, False
        with suppress(psutil.Error):
            self._process.kill()

    def close(self) -> None:
        self.kill("the decoder was closed")
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass
