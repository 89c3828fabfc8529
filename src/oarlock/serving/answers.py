"""Answers in JSON, and the status that each fault gets."""

from __future__ import annotations

import json
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from oarlock.errors import LimitError, OarlockError
from oarlock.pipeline.decode import LabelCountError
from oarlock.pipeline.job import cause_of

_HUNG_UP = 499  # as nginx counts such requests; nobody receives it


def json_answer(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Starlette's own would refuse NaN, which `run --json` and Triton both write."""
    return Response(json.dumps(value), status, headers, "application/json")


def status_of(error: Exception) -> int:
    if not isinstance(error, OarlockError) or isinstance(error, LabelCountError):
        return 500
    return 413 if isinstance(error, LimitError) else 400


async def error_answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_answer({"error": _detail(request, error)}, error.status_code, error.headers)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=_HUNG_UP)
    return json_answer({"error": cause_of(error)}, status_of(error))


def _detail(request: Request, error: HTTPException) -> str:
    """Starlette's router gives only the name of the status."""
    if error.status_code == 405:
        return f"this path takes {(error.headers or {})['Allow']}, not {request.method}"
    if error.detail == "Not Found":
        return (
            "there is no such path; pictures go to /predict, and tensors to /v2/models/NAME/infer"
        )
    return error.detail
