"""The Open Inference Protocol v2, with Triton's extensions for binary tensors and configuration."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from oarlock._version import __version__
from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.lower.boundary import offsets_name
from oarlock.model import TensorInfo
from oarlock.pipeline.job import outputs_by_name
from oarlock.pipeline.sources import with_offsets
from oarlock.serving.answers import json_answer
from oarlock.serving.bodies import Body
from oarlock.serving.service import Service, Ticket
from oarlock.serving.tensors import checked, datatype_of, parameters_of, read_tensor, write_tensor

_JSON_LENGTH = "Inference-Header-Content-Length"
_VERSION = "1"
_PLATFORM = "oarlock"


@dataclass(frozen=True)
class InferenceProtocol:
    """Serves the job's first model."""

    service: Service

    async def server(self, request: Request) -> Response:
        extensions = ["binary_tensor_data", "model_configuration"]
        return json_answer({"name": "oarlock", "version": __version__, "extensions": extensions})

    async def live(self, request: Request) -> Response:
        return json_answer({"live": True})

    async def ready(self, request: Request) -> Response:
        is_ready = self.service.is_ready
        named = {"name": self._named(request)} if request.path_params else {}
        return json_answer({**named, "ready": is_ready}, 200 if is_ready else 503)

    async def models(self, request: Request) -> Response:
        return json_answer({"models": [self.service.name]})

    async def metadata(self, request: Request) -> Response:
        model = self.service.job.stages[0].model
        return json_answer(
            {
                "name": self._named(request),
                "versions": [_VERSION],
                "platform": _PLATFORM,
                "inputs": _described(model.inputs),
                "outputs": _described(model.outputs),
            }
        )

    async def configuration(self, request: Request) -> Response:
        model = self.service.job.stages[0].model
        inputs, outputs = (
            [
                {"name": x["name"], "data_type": f"TYPE_{x['datatype']}", "dims": x["shape"]}
                for x in _described(infos)
            ]
            for infos in (model.inputs, model.outputs)
        )
        # Requests are never joined into batches, so the dims include any batch axis.
        head = {"name": self._named(request), "platform": _PLATFORM, "max_batch_size": 0}
        return json_answer({**head, "input": inputs, "output": outputs})

    async def infer(self, request: Request) -> Response:
        self._named(request)
        work = partial(self._infer, request.headers.get(_JSON_LENGTH))
        return await self.service.answer(request, work)

    def _named(self, request: Request) -> str:
        name, version = request.path_params["name"], request.path_params.get("version", _VERSION)
        if name != self.service.name:
            raise HTTPException(404, f"there is no model {name!r}, only {self.service.name!r}")
        if version != _VERSION:
            raise HTTPException(404, f"there is no version {version!r}, only {_VERSION!r}")
        return self.service.name

    def _infer(self, json_length: str | None, body: Body, ticket: Ticket) -> Response:
        asked, binary = _split(body.content(), json_length)
        known = {"binary_data_output": bool, "timeout": int}
        parameters = parameters_of(asked, known, "the request")
        if microseconds := parameters.get("timeout"):
            ticket.seconds = min(ticket.seconds * 1e6, max(microseconds, 0)) / 1e6
        head = {"model_name": self.service.name, "model_version": _VERSION}
        head["id"] = checked(asked.get("id") or "", str, "the id")
        stage = self.service.job.stages[0]
        inputs = with_offsets(_inputs(asked, binary), stage.input_names)
        arrays = outputs_by_name(stage, self.service.predictors(ticket).run(stage, inputs))
        wanted = _wanted(asked, list(arrays), parameters.get("binary_data_output", False))
        tensors = [write_tensor(name, arrays[name], as_bytes) for name, as_bytes in wanted.items()]
        answer = {**head, "outputs": [entry for entry, _ in tensors]}
        if not any(wanted.values()):
            return json_answer(answer)
        text = json.dumps(answer).encode()
        content = b"".join([text, *(data for _, data in tensors)])
        return Response(content, 200, {_JSON_LENGTH: str(len(text))}, "application/octet-stream")


def _described(infos: Sequence[TensorInfo]) -> list[dict[str, Any]]:
    """The offsets of a ragged tensor are tensors of their own, named as in a .npz file."""
    entries = []
    for info in infos:
        shape = [-1] if info.dims is None else list(info.dims)
        entries.append({"name": info.name, "datatype": datatype_of(info.dtype), "shape": shape})
        for level in range(info.lod_level):
            name = offsets_name(info.name, level, info.lod_level)
            entries.append({"name": name, "datatype": "INT64", "shape": [-1]})
    return entries


def _split(content: bytes, json_length: str | None) -> tuple[dict[str, Any], memoryview]:
    """The request's JSON, and the bytes after it."""
    try:
        length = len(content) if json_length is None else int(json_length)
    except ValueError:
        length = -1
    if json_length is not None and not 0 < length <= len(content):
        raise InputError(f"{_JSON_LENGTH} must be from 1 to {len(content)}, got {json_length}")
    try:
        asked = json.loads(content[:length])
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request is not JSON: {error}") from None
    return checked(asked, dict, "the request"), memoryview(content)[length:]


def _by_name(entries: Any, kind: str) -> dict[str, dict[str, Any]]:
    named = {}
    for entry in checked(entries, list, f"{kind}s"):
        name = checked(checked(entry, dict, f"each {kind}").get("name"), str, f"an {kind}'s name")
        if name in named:
            raise InputError(f"{kind} {name!r} is given twice")
        named[name] = entry
    return named


def _inputs(asked: dict[str, Any], binary: memoryview) -> dict[str, Array]:
    arrays = {}
    for name, entry in _by_name(asked.get("inputs"), "input").items():
        arrays[name], binary = read_tensor(entry, name, binary)
    if binary:
        raise InputError(f"{len(binary)} bytes of the body belong to no input")
    return arrays


def _wanted(asked: dict[str, Any], names: list[str], as_bytes: bool) -> dict[str, bool]:
    """The outputs to give, and for each whether as bytes."""
    wanted = {}
    for name, entry in _by_name(asked.get("outputs") or [], "output").items():
        if name not in names:
            raise InputError(f"there is no output {name!r}; the model's outputs are {names}")
        parameters = parameters_of(entry, {"binary_data": bool}, f"output {name!r}")
        wanted[name] = parameters.get("binary_data", as_bytes)
    return wanted or dict.fromkeys(names, as_bytes)
