"""Refuses an image file that is made of countless tiny segments."""

from __future__ import annotations

import io

from PIL import Image

from oarlock.errors import LimitError

_HARMLESS_BYTES = 50_000


class _CountedReads(io.BytesIO):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._reads_left = 20_000 + len(content) // 100

    def read(self, size: int | None = -1) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise LimitError("the image is split into too many segments; save it again")
        return super().read(size)


def check_segments(content: bytes) -> None:
    """Pillow keeps each of a file's segments, at up to 35 times the size of an empty one."""
    if len(content) < _HARMLESS_BYTES:
        return
    try:
        Image.open(_CountedReads(content), formats=["JPEG", "PNG", "GIF"]).verify()
    except LimitError:
        raise
    except Exception:  # Decoding it will say what is wrong.
        pass
