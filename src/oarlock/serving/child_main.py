"""A child process's side of `children`. It answers each pickled command with one pickled reply."""

from __future__ import annotations

import faulthandler
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, Protocol

from oarlock.errors import OarlockError
from oarlock.pipeline.runners.job import cause_of


class ChildTask(Protocol):
    @property
    def nbytes(self) -> int:
        """The size of the uploaded data, from which its memory limit follows."""

    def replies(self) -> Iterator[object]: ...


# A task gets its first reply, and "next" each later one. "reset" frees the task.
Command = ChildTask | Literal["next", "reset"]


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The server still needs it while it stops.
        signal.signal(number, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Native code may print.
    replies: Iterator[object] = iter(())
    with suppress(EOFError, BrokenPipeError):
        while True:
            command, seconds = pickle.load(sys.stdin.buffer)
            # The server stops it at the deadline, unless the server was killed.
            faulthandler.dump_traceback_later(min(seconds, 1e6) + 5, exit=True)
            if command != "next":
                replies = iter(()) if command == "reset" else command.replies()
            pickle.dump(_next_reply(replies), pipe, pickle.HIGHEST_PROTOCOL)
            pipe.flush()
            faulthandler.cancel_dump_traceback_later()


def _next_reply(replies: Iterator[object]) -> object:
    try:
        return next(replies, None)
    except Exception as error:
        return picklable(error)


def picklable(error: Exception) -> Exception:
    return error if isinstance(error, OarlockError) else RuntimeError(cause_of(error))
