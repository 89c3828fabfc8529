"""A request's body: held as it was sent, then decompressed and unpacked on a worker thread."""

from __future__ import annotations

import io
import zlib
from collections.abc import Callable, Sequence

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from oarlock.errors import InputError, LimitError
from oarlock.serving.forms import Payload, file_of_form, parts_of_form
from oarlock.serving.limits import RequestLimits

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Body:
    def __init__(self, headers: Headers, limits: RequestLimits) -> None:
        self._limits = limits
        self._check_size(int(headers.get("Content-Length", 0)))
        self._content_type = headers.get("Content-Type", "")
        self._encoding = headers.get("Content-Encoding", "identity").lower()
        if self._encoding not in ("identity", "gzip", "deflate"):
            raise HTTPException(415, f"Content-Encoding {self._encoding} is not supported")
        self._sent = io.BytesIO()  # A list of tiny chunks would be many times their size.

    def append(self, chunk: bytes) -> None:
        self._check_size(self._sent.tell() + len(chunk))
        self._sent.write(chunk)

    def discard(self) -> None:
        self._sent.close()

    def take(self, check: Callable[[], None]) -> Payload:
        """Works once, and is too slow for the event loop. `check` raises to stop the work."""
        content, kind = self._take_content(), self._content_type.lower()
        if kind.startswith("multipart/form-data") and "boundary=" in kind:
            return file_of_form(content, self._content_type, check)
        return Payload(content, None)

    def take_parts(self, names: Sequence[str], check: Callable[[], None]) -> list[Payload]:
        """As `take`, for a form that must have exactly these parts."""
        return parts_of_form(self._take_content(), self._content_type, names, check)

    def _take_content(self) -> bytes:
        content = self._sent.getvalue()
        self.discard()
        return content if self._encoding == "identity" else self._decompress(content)

    def _decompress(self, sent: bytes) -> bytes:
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            content = stream.decompress(sent, self._limits.body_bytes + 1)
        except zlib.error as error:
            raise InputError(f"the body is not as its Content-Encoding says: {error}") from None
        self._check_size(len(content))
        if not stream.eof or stream.unused_data:
            raise InputError("the body is not one whole compressed stream")
        return content

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            most = self._limits.body_megabytes
            raise LimitError(f"the body is larger than --max-megabytes {most:g}")
