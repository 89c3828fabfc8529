"""A response in JSON Lines, with each page's record sent as soon as it is ready."""

from __future__ import annotations

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from itertools import chain
from typing import Any

from starlette.concurrency import iterate_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from oarlock.errors import OarlockError, with_flags
from oarlock.pipeline.runners.job import cause_of
from oarlock.serving.answers import in_chunks
from oarlock.serving.job_variants import STREAMED
from oarlock.serving.json_writer import json_pieces
from oarlock.serving.service import Slot

_Record = dict[str, Any]


class RecordStream(Response):
    """The next page runs only once the last is sent, so a slow client holds no thread.

    Starlette's StreamingResponse would compete with `Service.run` for the client's disconnect.
    """

    def __init__(
        self, slot: Slot, first: _Record, next_record: Callable[[], Awaitable[_Record]], count: int
    ) -> None:
        self._slot, self._first, self._next_record, self._count = slot, [first], next_record, count
        self.status_code, self.media_type = 200, STREAMED.media_type
        # The second tells nginx to pass each line on at once.
        self.init_headers({"Oarlock-Pages": str(count), "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._slot):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            try:
                await self._send_line(send, self._first.pop())
                for _ in range(self._count - 1):
                    await self._send_line(send, await self._next_record())
            except ClientDisconnect:
                return
            except Exception as error:  # The status is gone already.
                cause = error.detail if isinstance(error, HTTPException) else cause_of(error)
                await self._send_line(send, {"error": with_flags(cause)})
                if not isinstance(error, HTTPException | OarlockError):
                    raise
        await send({"type": "http.response.body"})

    async def _send_line(self, send: Send, record: _Record) -> None:
        async for chunk in iterate_in_threadpool(in_chunks(chain(json_pieces(record), [b"\n"]))):
            self._slot.unread_since = time.monotonic()
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            self._slot.unread_since = math.inf
