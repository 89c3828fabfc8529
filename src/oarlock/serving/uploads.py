"""Bodies that are still arriving. They take memory, but no slot in the queue."""

from __future__ import annotations

from collections.abc import Callable

from starlette.requests import Request

from oarlock.serving.answers import try_again
from oarlock.serving.bodies import Body


class Uploads:
    """When memory runs short, the upload that has stalled the longest is dropped.

    Refusing the newest would let stalled clients shut out all others.
    """

    def __init__(self, most_bytes: Callable[[], int]) -> None:
        self._most_bytes = most_bytes
        self._sizes: dict[Body, int] = {}  # the longest stalled first
        self._total = 0

    def __len__(self) -> int:
        return len(self._sizes)

    async def receive(self, request: Request, body: Body) -> None:
        self._sizes[body] = 0
        try:
            async for chunk in request.stream():
                if body not in self._sizes:
                    break
                body.append(chunk)
                self._sizes[body] = self._sizes.pop(body) + len(chunk)
                self._total += len(chunk)
                self._make_room()
            if body not in self._sizes:
                raise try_again("the server ran out of room for uploads; try again")
        except BaseException:
            body.discard()
            raise
        finally:
            self._total -= self._sizes.pop(body, 0)

    def _make_room(self) -> None:
        while self._total > self._most_bytes():
            body = next(body for body, size in self._sizes.items() if size)
            self._total -= self._sizes.pop(body)
            body.discard()
