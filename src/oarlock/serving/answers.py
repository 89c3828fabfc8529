"""HTTP responses, and the status that each error gets."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from oarlock.errors import LimitError, OarlockError, with_flags
from oarlock.pipeline.postprocessing import LabelCountError
from oarlock.pipeline.runners.job import cause_of

JSON = "application/json"
_HUNG_UP = 499  # as nginx counts such requests; nobody receives it
_LONGEST_CAUSE = 2000  # characters; a cause may quote the request
_CHUNK_BYTES = 1 << 20


def json_answer(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(value), status, headers, JSON)


def answer_in_pieces(
    pieces: Iterable[bytes], media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    """A large answer is encoded as the client reads it, so it is never in memory whole."""
    chunks = in_chunks(pieces)
    first = next(chunks)
    if len(first) < _CHUNK_BYTES:  # Only the last chunk is short.
        return Response(first, 200, headers, media_type)
    return StreamingResponse(chain([first], chunks), 200, headers, media_type)


def in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size >= _CHUNK_BYTES:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    if len(cause) > _LONGEST_CAUSE:
        cause = f"{cause[: _LONGEST_CAUSE // 2]} ... {cause[-_LONGEST_CAUSE // 2 :]}"
    return json_answer({"error": with_flags(cause)}, status, headers)


def try_again(cause: str) -> HTTPException:
    return HTTPException(503, cause, {"Retry-After": "1"})


def status_of(error: Exception) -> int:
    if not isinstance(error, OarlockError) or isinstance(error, LabelCountError):
        return 500
    return 413 if isinstance(error, LimitError) else 400


async def error_answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, _detail(request, error), error.headers)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=_HUNG_UP)
    return refusal(status_of(error), cause_of(error))


def _detail(request: Request, error: HTTPException) -> str:
    """Starlette's router gives only the name of the status."""
    if error.status_code == 405:
        return f"this path takes {(error.headers or {})['Allow']}, not {request.method}"
    if error.detail == "Not Found":
        return "there is no such path; images go to /predict, and tensors to /v2/models/NAME/infer"
    return error.detail
