"""The Open Inference Protocol v2, with Triton's extensions for binary tensors and configuration."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from oarlock._version import __version__
from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.frontends.common.boundary import offsets_name
from oarlock.model import TensorInfo
from oarlock.pipeline.inputs.sources import with_offsets
from oarlock.pipeline.runners.job import outputs_by_name
from oarlock.serving.answers import JSON, answer_in_pieces, json_answer
from oarlock.serving.bodies import Body
from oarlock.serving.deadlines import Deadline
from oarlock.serving.json_writer import json_pieces
from oarlock.serving.schema import RequestJson, RequestOutput, RequestParameters
from oarlock.serving.service import Service
from oarlock.serving.tensors import (
    as_model_dtype,
    binary_pieces,
    datatype_of,
    output_entry,
    read_tensor,
)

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

    def _infer(self, json_length: str | None, body: Body, deadline: Deadline) -> Response:
        stage = self.service.job.stages[0]
        call = _read_call(body.take(deadline.check).content, json_length, deadline)
        for info in stage.model.inputs:
            if info.name in call.inputs:
                call.inputs[info.name] = as_model_dtype(call.inputs[info.name], info)
        inputs = with_offsets(call.inputs, stage.input_names)
        arrays = outputs_by_name(stage, self.service.predictors(deadline).run(stage, inputs))
        wanted = _wanted(call.outputs, list(arrays), call.binary_output)
        answer = {
            "model_name": self.service.name,
            "model_version": _VERSION,
            "id": call.id,
            "outputs": [output_entry(name, arrays[name], wanted[name]) for name in wanted],
        }
        binary = [arrays[name] for name, as_bytes in wanted.items() if as_bytes]
        if not binary:
            return answer_in_pieces(json_pieces(answer), JSON)
        text: Iterable[bytes]
        if all(wanted.values()):
            head = json.dumps(answer).encode()
            text, length = [head], len(head)
        else:  # encoded twice, since its length is sent first and it may be large
            text, length = json_pieces(answer), sum(map(len, json_pieces(answer)))
        total = length + sum(array.nbytes for array in binary)
        return answer_in_pieces(
            chain(text, *map(binary_pieces, binary)),
            "application/octet-stream",
            {_JSON_LENGTH: str(length), "Content-Length": str(total)},
        )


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


@dataclass(frozen=True)
class _Call:
    """A request without its text, so that the text is freed before the model runs."""

    id: str
    inputs: dict[str, Array]
    outputs: list[RequestOutput]
    binary_output: bool


def _read_call(content: bytes, json_length: str | None, deadline: Deadline) -> _Call:
    length = len(content) if json_length is None else _checked_length(json_length, len(content))
    parsed, binary = RequestJson(content[:length]), memoryview(content)[length:]
    request = parsed.request
    parameters = request.parameters or RequestParameters()
    if parameters.timeout:
        deadline.seconds = min(deadline.seconds * 1e6, max(parameters.timeout, 0)) / 1e6
    inputs: dict[str, Array] = {}
    for entry in request.inputs:
        if entry.name in inputs:
            raise InputError(f"input {entry.name!r} is given twice")
        inputs[entry.name], binary = read_tensor(
            entry, parsed.data_of(entry), binary, deadline.check
        )
    if binary:
        raise InputError(f"{len(binary)} bytes of the body belong to no input")
    return _Call(request.id or "", inputs, request.outputs or [], parameters.binary_data_output)


def _checked_length(header: str, most: int) -> int:
    try:
        length = int(header)
    except ValueError:
        length = 0
    if not 0 < length <= most:
        raise InputError(f"{_JSON_LENGTH} must be from 1 to {most}, got {header}")
    return length


def _wanted(outputs: list[RequestOutput], names: list[str], as_bytes: bool) -> dict[str, bool]:
    """The outputs to give, and for each whether as bytes."""
    wanted = {}
    for entry in outputs:
        if entry.name in wanted:
            raise InputError(f"output {entry.name!r} is given twice")
        if entry.name not in names:
            raise InputError(f"there is no output {entry.name!r}; the model's outputs are {names}")
        own = entry.parameters.binary_data if entry.parameters else None
        wanted[entry.name] = as_bytes if own is None else own
    return wanted or dict.fromkeys(names, as_bytes)
