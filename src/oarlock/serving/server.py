"""Listens, compiles, and serves until a signal says to stop."""

from __future__ import annotations

import signal
import socket
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import cast

import uvicorn

from oarlock.errors import InputError
from oarlock.serving.access import Access
from oarlock.serving.app import make_app
from oarlock.serving.connections import MOST_HEADER_BYTES, Connection
from oarlock.serving.service import Service

_LAST_ANSWER_SECONDS = 10  # for a client to take its answer, once the server is stopping
_MOST_FILES = 10_240  # the most that macOS grants


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Connections inherit this. Without it, an answer's body waits for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    service: Service, listener: socket.socket, access: Access, on_ready: Callable[[], None]
) -> None:
    _allow_many_connections()
    config = uvicorn.Config(
        make_app(service, access),
        http=cast("type[Connection]", partial(Connection, seconds=service.limits.seconds)),
        h11_max_incomplete_event_size=MOST_HEADER_BYTES,
        loop="asyncio",  # uvloop would not let `Connection` size its reads
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=int(service.limits.seconds) + _LAST_ANSWER_SECONDS,
    )
    server = _Server(config, service)

    def stop(*_: object) -> None:
        server.should_exit = True

    def on_compiled(compiling: Future[None]) -> None:
        if service.is_ready:
            on_ready()
        else:
            stop()

    # Uvicorn passes a signal on to these once the last request is answered.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    compiling = service.start()
    compiling.add_done_callback(on_compiled)
    try:
        server.run([listener])
    finally:
        service.close()
    if not compiling.cancelled():
        compiling.result()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.is_stopping = True  # A long document would outlast the graceful shutdown.
        await super().shutdown(sockets)


def _allow_many_connections() -> None:
    """At the usual limit of 1,024 files, a few stalled clients would shut out the probes."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        if 0 <= soft < most:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
