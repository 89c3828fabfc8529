"""Middleware that lets a client read an early refusal."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LINGER_SECONDS = 5


class Lingering:
    """Sends a refusal at once, but lets the rest of the request's body arrive before it ends.

    Many clients read nothing until they have sent all. If the connection closed first, they would
    see a broken pipe and not the cause.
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
