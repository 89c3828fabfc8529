"""A process that turns files into pixels. `decoders` starts it, and both sides speak in pickles.

For each file it writes an item for each page, or an error for the whole file, and then None.
"""

from __future__ import annotations

import faulthandler
import io
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from oarlock.errors import LimitError, OarlockError
from oarlock.pipeline.inputs.images import Decoding, decode_image
from oarlock.pipeline.inputs.items import Item, items_in
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.sources import IN_MEMORY, Sample
from oarlock.pipeline.runners.job import cause_of


@dataclass(frozen=True)
class DecodeTask:
    content: bytes
    decoding: Decoding
    most_pages: int
    seconds: float


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The server still needs it while it stops.
        signal.signal(number, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Native code may print.
    with suppress(EOFError, BrokenPipeError):
        while True:
            for reply in _replies(pickle.load(sys.stdin.buffer)):
                pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
                replies.flush()


def _replies(task: DecodeTask) -> Iterator[Item | Exception | None]:
    def within_limit(pages: list[Sample]) -> list[Sample]:
        if len(pages) > task.most_pages:
            raise LimitError(
                f"{len(pages):,} pages are more than --max-pages {task.most_pages}; "
                "ask for some of them, as in /predict?pages=1-3"
            )
        return pages

    # The server stops it at the deadline, unless the server was killed.
    faulthandler.dump_traceback_later(min(task.seconds, 1e6) + 5, exit=True)
    try:
        for item in items_in(io.BytesIO(task.content), IN_MEMORY, task.decoding, within_limit):
            if isinstance(item.content, list):
                pixels = decode_image(item.content[0], task.decoding)
                item = replace(item, content=Page(pixels))
            elif isinstance(item.content, Exception):
                item = replace(item, content=_picklable(item.content))
            yield item
    except Exception as error:
        yield _picklable(error)
    faulthandler.cancel_dump_traceback_later()
    yield None


def _picklable(error: Exception) -> Exception:
    return error if isinstance(error, OarlockError) else RuntimeError(cause_of(error))
