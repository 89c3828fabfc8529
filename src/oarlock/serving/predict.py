"""POST /predict: a picture or a document in, `run`'s records out."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from oarlock.errors import InputError, LimitError, OarlockError
from oarlock.pipeline.items import items_in
from oarlock.pipeline.job import Result
from oarlock.pipeline.settings import Settings, parse_pages
from oarlock.pipeline.sources import IN_MEMORY, Sample
from oarlock.serving.answers import json_answer, status_of
from oarlock.serving.bodies import Body
from oarlock.serving.service import Service, Ticket

_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Predict:
    service: Service
    count_page: Callable[[], None]

    async def answer(self, request: Request) -> Response:
        if self.service.no_pictures:
            raise InputError(
                f"this server takes only tensors, at /v2/models/{self.service.name}/infer, "
                f"since {self.service.no_pictures}"
            )
        return await self.service.answer(request, partial(self._work, self._settings(request)))

    def _settings(self, request: Request) -> Settings:
        settings = self.service.job.settings
        for name in request.query_params:
            value = ",".join(request.query_params.getlist(name))
            if name == "pages":
                settings = replace(settings, pages=parse_pages(value))
            elif name == "draw" and value.lower() in _TRUTHS:
                settings = replace(settings, draw=_TRUTHS[value.lower()])
            else:
                raise InputError(f"the query takes pages=1-3,7 and draw=true, got {name}={value}")
        if settings.draw and self.service.job.chain is None:
            raise InputError("draw paints decoded results, but this server gives arrays")
        return settings

    def _work(self, settings: Settings, body: Body, ticket: Ticket) -> Response:
        if not (content := body.content()):
            raise InputError("the body is empty; send a picture or a document")
        records: list[dict[str, Any]] = []
        statuses: list[int] = []  # of the pages that failed
        with closing(items_in(io.BytesIO(content), IN_MEMORY, settings, self._allowed)) as items:
            for item in items:
                try:
                    predictors = self.service.predictors(ticket)
                    record = _record(self.service.runner.process(item, predictors, settings.draw))
                    self.count_page()
                except OarlockError as error:
                    ticket.check()
                    statuses.append(status_of(error))
                    record = item.sample.record() | {"error": str(error)}
                records.append(record | {"input": body.file_name})
        if len(statuses) == len(records):
            page = f"page {records[0]['page']}: " if "page" in records[0] else ""
            raise HTTPException(statuses[0], page + records[0]["error"])
        return json_answer(records if len(records) > 1 else records[0])

    def _allowed(self, pages: list[Sample]) -> list[Sample]:
        if len(pages) > self.service.limits.pages:
            raise LimitError(
                f"{len(pages):,} pages are more than --max-pages {self.service.limits.pages}; "
                "ask for some of them, as in /predict?pages=1-3"
            )
        return pages


def _record(result: Result) -> dict[str, Any]:
    pictures = {
        kind: f"data:image/png;base64,{base64.b64encode(png).decode()}"
        for kind, png in result.pictures.items()
    }
    return result.record() | pictures
