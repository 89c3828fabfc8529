"""Listens, compiles, and serves until a signal says to stop."""

from __future__ import annotations

import signal
import socket
from collections.abc import Callable
from concurrent.futures import Future

import uvicorn

from oarlock.errors import InputError
from oarlock.serving.app import make_app
from oarlock.serving.service import Service

_LAST_ANSWER_SECONDS = 10  # for a client to take its answer, once the server is stopping


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Connections inherit this. Without it, an answer's body waits for its head's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    service: Service, listener: socket.socket, token: bytes | None, on_ready: Callable[[], None]
) -> None:
    config = uvicorn.Config(
        make_app(service, token),
        http="h11",  # it bounds the size of a request's head
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        timeout_graceful_shutdown=int(service.limits.seconds) + _LAST_ANSWER_SECONDS,
    )
    server = uvicorn.Server(config)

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
