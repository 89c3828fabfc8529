"""Read and write timeouts for a connection, which Uvicorn lacks and an ASGI app cannot add."""

from __future__ import annotations

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from oarlock.serving.answers import refusal

MOST_HEADER_BYTES = 1 << 16
_HEADER_SECONDS = 10
_MOST_PIPELINED_BYTES = 1 << 20
# A read is parsed on the event loop, and may hold thousands of tiny chunks. So reads are short,
# except in a body of known length.
_SHORT_READ, _LONG_READ = 1 << 14, 1 << 18


class Connection(H11Protocol, asyncio.BufferedProtocol):
    # Shared, since the event loop hands over each read before it makes the next.
    _buffer = memoryview(bytearray(_LONG_READ))

    def __init__(self, *, seconds: float, **uvicorn_options: Any) -> None:
        """`seconds` is --timeout."""
        super().__init__(**uvicorn_options)
        self._seconds = seconds
        self._header_seconds = min(seconds, _HEADER_SECONDS)
        self._awaited: object = None  # h11's state of the client, while the read timer runs
        self._read_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that any unread answer calls `pause_writing`
        self._time_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        _cancel(self._read_timer)
        _cancel(self._write_timer)

    def get_buffer(self, sizehint: int) -> memoryview:
        is_plain = self.conn.their_state is h11.SEND_BODY and not any(
            name == b"transfer-encoding" for name, _ in self.headers
        )
        return self._buffer[: _LONG_READ if is_plain else _SHORT_READ]

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(self._buffer[:nbytes])  # type: ignore[arg-type]  # h11 copies it
        self._time_reading()
        # Uvicorn reads ahead once for each request, however small those are.
        is_ahead = self.conn.their_state is h11.DONE
        if is_ahead and len(self.conn.trailing_data[0]) > _MOST_PIPELINED_BYTES:
            self.shutdown()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.conn.trailing_data[0]:  # A pipelined request has begun.
            self._time_reading()

    def _time_reading(self) -> None:
        """Times the headers, or the rest of a refused body. The app times everything else."""
        is_with_app = self.cycle is not None and not self.cycle.response_complete
        awaited = None if is_with_app else self.conn.their_state
        if awaited is not self._awaited:
            self._awaited = awaited
            _cancel(self._read_timer)
            if awaited is not None:
                seconds = self._seconds if awaited is h11.SEND_BODY else self._header_seconds
                self._read_timer = self.loop.call_later(seconds, self._give_up)

    def _give_up(self) -> None:
        if self.transport.is_closing():
            return
        if self._awaited is h11.IDLE and self.conn.trailing_data[0]:
            cause = f"the request's headers did not arrive within {self._header_seconds:g} s"
            answer = refusal(408, cause, {"Connection": "close"})
            head = h11.Response(
                status_code=408, headers=answer.raw_headers, reason="Request Timeout"
            )
            self.transport.write(self.conn.send(head) + answer.body)
        self.transport.close()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(self._seconds, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._write_timer)


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer is not None:
        timer.cancel()
