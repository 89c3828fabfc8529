"""Middleware for a lingering close, so that a client can read an early error response."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LINGER_SECONDS = 5


class Lingering:
    """Sends the response at once, but drains the request's body before it finishes.

    Many clients read nothing until they have sent their whole body. If the connection closed first,
    they would see a broken pipe and not the error.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_arrived = False

        async def noting_receive() -> Message:
            nonlocal has_arrived
            message = await receive()
            has_arrived = not message.get("more_body")
            return message

        async def discard_rest() -> None:
            while not has_arrived:
                await noting_receive()

        async def lingering_send(message: Message) -> None:
            if has_arrived or message["type"] != "http.response.body" or message.get("more_body"):
                await send(message)
                return
            await send({**message, "more_body": True})
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(discard_rest(), _LINGER_SECONDS)
            await send({"type": "http.response.body"})

        await self._app(scope, noting_receive, lingering_send)
