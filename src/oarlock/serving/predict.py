"""POST /predict: an image or a document in, `run`'s records out."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from oarlock.errors import InputError, OarlockError, with_flags
from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.runners.job import Result
from oarlock.serving.answers import JSON, answer_in_pieces, status_of
from oarlock.serving.bodies import Body
from oarlock.serving.json_writer import json_pieces
from oarlock.serving.service import Service
from oarlock.serving.tickets import Ticket

_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Predict:
    service: Service
    count_page: Callable[[], None]

    async def answer(self, request: Request) -> Response:
        if self.service.no_images:
            raise InputError(
                f"this server takes only tensors, at /v2/models/{self.service.name}/infer, "
                f"since {self.service.no_images}"
            )
        return await self.service.answer(request, partial(self._work, *self._query(request)))

    def _query(self, request: Request) -> tuple[Decoding, bool]:
        """How to decode the body, and whether to draw."""
        decoding, draw = self.service.job.decoding, False
        for name in request.query_params:
            value = ",".join(request.query_params.getlist(name))
            if name == "pages":
                decoding = replace(decoding, pages=PipelineOptions(pages=value).page_ranges)
            elif name == "draw" and value.lower() in _TRUTHS:
                draw = _TRUTHS[value.lower()]
            else:
                raise InputError(f"the query takes pages=1-3,7 and draw=true, got {name}={value}")
        if draw and self.service.job.task is None:
            raise InputError("draw paints postprocessed results, but this server gives arrays")
        return decoding, draw

    def _work(self, decoding: Decoding, draw: bool, body: Body, ticket: Ticket) -> Response:
        content, file_name = body.take(ticket.check)
        if not content:
            raise InputError("the body is empty; send an image or a document")
        records: list[dict[str, Any]] = []
        statuses: list[int] = []  # of the pages that failed
        with closing(self.service.decoders.items(content, decoding, ticket)) as items:
            for item in items:
                try:
                    predictors = self.service.predictors(ticket)
                    record = _record(self.service.runner.process(item, predictors, draw))
                    self.count_page()
                except OarlockError as error:
                    ticket.check()
                    statuses.append(status_of(error))
                    record = item.sample.record() | {"error": with_flags(str(error))}
                records.append(record | {"input": file_name})
        if len(statuses) == len(records):
            page = f"page {records[0]['page']}: " if "page" in records[0] else ""
            raise HTTPException(statuses[0], page + records[0]["error"])
        return answer_in_pieces(json_pieces(records if len(records) > 1 else records[0]), JSON)


def _record(result: Result) -> dict[str, Any]:
    """Arrays and PNG files are left as they are, for `json_pieces`."""
    if "warning" in result.decoded:
        result.decoded["warning"] = with_flags(result.decoded["warning"])
    arrays = {"outputs": result.arrays} if result.arrays else {}
    return replace(result, arrays={}).record() | arrays | result.images
