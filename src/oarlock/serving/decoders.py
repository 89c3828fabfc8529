"""Decodes an uploaded file within limits on memory and time.

A small PDF can make PDFium allocate without bound, in a call that cannot be interrupted. So
documents and unusual images are decoded in child processes, which a watchdog kills. Under
an rlimit, PDFium could skip an image that it fails to allocate, and give a blank page.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import psutil  # type: ignore[import-untyped]

from oarlock.errors import InputError, LimitError, OarlockError
from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.inputs.items import Item
from oarlock.pipeline.inputs.sources import IN_MEMORY
from oarlock.serving.decoder_process import DecodeTask
from oarlock.serving.limits import RequestLimits
from oarlock.serving.screening import is_ordinary_image
from oarlock.serving.tickets import Ticket

_IDLE_BYTES = 150_000_000  # a process with its libraries and fonts
_BYTES_PER_FILE_BYTE = 8
_BYTES_PER_PIXEL = 30  # A transparent JPEG 2000 image takes 28.
_PIPE_BYTES = 1 << 20  # so that a page crosses in few turns
_WATCH_SECONDS = 0.02
_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",
    # So that glibc keeps one page's memory for the next, and does not fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from oarlock.serving.decoder_process import main; main()"
)


class Decoders:
    """Starts a process when all are busy, so there is at most one for each thread."""

    def __init__(self, limits: RequestLimits) -> None:
        self._limits = limits
        self._idle: list[_Decoder] = []
        self._busy: dict[_Decoder, tuple[Ticket, int]] = {}  # with the bytes that it may hold
        self._changed = threading.Condition()
        threading.Thread(target=self._watch, name="oarlock-watchdog", daemon=True).start()

    def start_one(self) -> None:
        self._idle.append(_Decoder())

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def items(
        self, content: bytes, decoding: Decoding, ticket: Ticket
    ) -> Generator[Item, None, None]:
        """An item for an image, or for each page. An error of the whole file is raised."""
        if is_ordinary_image(content):  # decoded by the caller, which saves copying its pixels
            yield Item(IN_MEMORY, [content])
            return
        most_bytes = _IDLE_BYTES + _BYTES_PER_FILE_BYTE * len(content)
        decoder = self._take(ticket, most_bytes + _BYTES_PER_PIXEL * self._limits.pixels)
        try:
            decoder.send(DecodeTask(content, decoding, self._limits.pages, ticket.seconds_left))
            while isinstance(reply := decoder.receive(), Item):
                yield reply
            if reply is not None:
                decoder.receive()
                raise reply
        finally:
            reply = None  # or the error's traceback would keep itself, and the file, alive
            self._give_back(decoder)

    def _take(self, ticket: Ticket, most_bytes: int) -> _Decoder:
        with self._changed:
            while self._idle and not self._idle[-1].is_alive:
                self._idle.pop().close()
            decoder = self._idle.pop() if self._idle else _Decoder()
            self._busy[decoder] = ticket, most_bytes
            self._changed.notify()
        return decoder

    def _give_back(self, decoder: _Decoder) -> None:
        with self._changed:
            del self._busy[decoder]
            if decoder.is_reusable and decoder.resident_bytes < _IDLE_BYTES:
                self._idle.append(decoder)
                return
        decoder.close()

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._changed:
                self._changed.wait_for(lambda: self._busy)
                for decoder, (ticket, most_bytes) in self._busy.items():
                    if ticket.is_over:
                        decoder.kill("decoding the file went past the timeout")
                    elif decoder.resident_bytes > most_bytes:
                        decoder.kill(
                            f"decoding the file takes over {most_bytes // 10**6:,} MB of memory, "
                            f"the most for its size at --max-megapixels {self._limits.megapixels:g}"
                        )


class _Decoder:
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
        self._is_between_files = True
        self._killed_for: str | None = None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def is_reusable(self) -> bool:
        return self._is_between_files and self._killed_for is None

    @property
    def resident_bytes(self) -> int:
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:  # It has ended.
            return 0

    def send(self, task: DecodeTask) -> None:
        self._is_between_files = False
        try:
            pickle.dump(task, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
        except OSError:
            raise self._why_it_ended() from None

    def receive(self) -> Item | Exception | None:
        try:
            reply: Item | Exception | None = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise self._why_it_ended() from None
        self._is_between_files = reply is None
        return reply

    def kill(self, cause: str) -> None:
        self._killed_for = self._killed_for or cause
        with suppress(psutil.Error):
            self._process.kill()

    def close(self) -> None:
        self.kill("the decoder was closed")
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass

    def _why_it_ended(self) -> OarlockError:
        if self._killed_for:
            return LimitError(self._killed_for)
        return InputError("the decoder crashed on the file, or ran out of memory")
