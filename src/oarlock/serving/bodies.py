"""A request's body, within the limit on its size."""

from __future__ import annotations

import zlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from oarlock.errors import InputError, LimitError
from oarlock.serving.limits import RequestLimits

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_ONE_FILE = "expected a form with one file and no other fields, as from curl -F file=@page.png"


@dataclass(frozen=True)
class Body:
    sent: bytes
    limits: RequestLimits
    is_compressed: bool = False
    file_name: str | None = None  # of a form's file

    def content(self) -> bytes:
        """Slow if it is compressed, so not for the event loop."""
        if not self.is_compressed:
            return self.sent
        expander = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            content = expander.decompress(self.sent, self.limits.body_bytes + 1)
        except zlib.error as error:
            raise InputError(f"the body is not as its Content-Encoding says: {error}") from None
        _check_size(len(content), self.limits)
        if not expander.eof or expander.unused_data:
            raise InputError("the body is not one whole compressed stream")
        return content


async def read_body(request: Request, limits: RequestLimits) -> Body:
    _check_size(int(request.headers.get("Content-Length", 0)), limits)
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    kind = request.headers.get("Content-Type", "").lower()
    is_form = kind.startswith("multipart/form-data") and "boundary=" in kind
    if encoding not in (("identity",) if is_form else ("identity", "gzip", "deflate")):
        raise HTTPException(415, f"Content-Encoding {encoding} is not supported here")
    if is_form:
        return await _file_of_form(request, limits)
    sent = b"".join([chunk async for chunk in _chunks(request, limits)])
    return Body(sent, limits, is_compressed=encoding != "identity")


async def _file_of_form(request: Request, limits: RequestLimits) -> Body:
    try:
        form = await MultiPartParser(request.headers, _chunks(request, limits)).parse()
    except MultiPartException as error:
        raise InputError(f"{_ONE_FILE}. {error.message}") from None
    try:
        parts = form.multi_items()
        if len(parts) != 1 or not isinstance(file := parts[0][1], UploadFile):
            kinds = [f"{'field' if isinstance(x, str) else 'file'} {name!r}" for name, x in parts]
            raise InputError(f"{_ONE_FILE}; got {', '.join(kinds) or 'none'}")
        return Body(await file.read(), limits, file_name=file.filename)
    finally:
        await form.close()


async def _chunks(request: Request, limits: RequestLimits) -> AsyncGenerator[bytes, None]:
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        _check_size(size, limits)
        yield chunk


def _check_size(size: int, limits: RequestLimits) -> None:
    if size > limits.body_bytes:
        raise LimitError(f"the body is larger than --max-megabytes {limits.body_megabytes:g}")
