"""Decides from an upload's header whether it needs a child process to decode it."""

from __future__ import annotations

import io

from PIL import Image

from oarlock.errors import LimitError

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG"
_MOST_PIXELS = 16_000_000  # Pillow holds the GIL while it converts them.
_FEW_PIXELS_BYTES = 2000  # Deflate cannot fit that many pixels in a smaller PNG file.
_FEW_SEGMENTS_BYTES = 50_000


def is_ordinary_image(content: bytes) -> bool:
    """Whether it is a JPEG or PNG file that is safe to decode in the server's own process.

    Refuses a file of very many segments, since Pillow keeps each at up to 35 times its size.
    """
    if len(content) > _FEW_PIXELS_BYTES or not content.startswith(_PNG):
        try:
            image = Image.open(_CountedReads(content), formats=["JPEG", "PNG", "GIF"])
            if len(content) > _FEW_SEGMENTS_BYTES:
                image.verify()  # A PNG file may have more segments after its pixels.
        except LimitError:
            raise
        except Exception:  # Decoding it will say what is wrong, if anything is.
            return False
        if image.width * image.height > _MOST_PIXELS:
            return False
    return content.startswith((_JPEG, _PNG))


class _CountedReads(io.BytesIO):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._reads_left = 20_000 + len(content) // 100

    def read(self, size: int | None = -1) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise LimitError("the image is split into too many segments; save it again")
        return super().read(size)
