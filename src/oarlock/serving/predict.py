"""POST /predict: an image or a document in; `run`'s records, or an exported file, out."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from oarlock.errors import InputError, LimitError, OarlockError, with_flags
from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.outputs.exports import ExportFormat
from oarlock.pipeline.runners.job import Result
from oarlock.serving.answers import JSON, answer_in_pieces, status_of
from oarlock.serving.deadlines import Deadline
from oarlock.serving.export import check_signature, exported
from oarlock.serving.export_task import ExportTask
from oarlock.serving.job_variants import STREAMED, JobVariants, rebound
from oarlock.serving.json_writer import json_pieces
from oarlock.serving.queries import Query, parse_query
from oarlock.serving.service import Service, Slot
from oarlock.serving.streams import RecordStream
from oarlock.serving.uploaded_file import DecodeTask, UploadedFile


@dataclass(frozen=True)
class Predict:
    service: Service
    variants: JobVariants
    count_page: Callable[[], None]

    async def answer(self, request: Request) -> Response:
        service = self.service
        if service.no_images:
            raise InputError(
                f"this server takes only tensors, at /v2/models/{service.name}/infer, "
                f"since {service.no_images}"
            )
        query = parse_query(request.query_params, *(each.name for each in fields(Query)))
        format = None if query.format is None else self.variants.format_named(query.format)
        if query.draw and service.job.task is None:
            raise InputError("draw paints postprocessed results, but this server gives arrays")
        if query.draw and format not in (None, STREAMED):
            raise InputError(f"draw adds to records, so it does not go with format={query.format}")
        prediction = _Prediction(self, query, format)
        with ExitStack() as stack:
            slot = await service.admit(request)
            stack.callback(slot.close)
            slot.cleanup.callback(prediction.close)
            if format is None:
                return await self._as_json(slot, prediction)
            await service.run(slot, partial(prediction.open, slot))
            if format != STREAMED:
                return await self._as_file(slot, prediction, format)
            first = await service.run_next(slot, prediction.next_record)
            stack.pop_all()  # The stream closes the slot.
            step = partial(service.run_next, slot, prediction.next_record)
            return RecordStream(slot, first, step, 1 + prediction.file.pages_left)

    async def _as_json(self, slot: Slot, prediction: _Prediction) -> Response:
        try:
            return await self.service.run(slot, partial(prediction.as_json, slot))
        except HTTPException as error:
            if error.status_code == 504 and prediction.has_pages:
                error.detail += "; with format=jsonl in the query, each page has that long"
            raise

    async def _as_file(self, slot: Slot, prediction: _Prediction, format: ExportFormat) -> Response:
        """A file cannot say that a page is missing, so one that fails ends the request."""
        service, file, records = self.service, prediction.file, bytearray()
        options = prediction.decoding, prediction.query.drop_signature, service.limits
        task = ExportTask(format, file.name, file.content, b"", *options)
        await service.run_next(slot, partial(check_signature, service.children, task))
        while file.pages_left:
            records += await service.run_next(slot, prediction.next_json_line)
            if len(records) > service.limits.body_bytes:
                most = service.limits.body_megabytes
                raise LimitError(f"the pages' records are larger than --max-megabytes {most:g}")
        task = replace(task, records=bytes(records))
        return await service.run_next(slot, partial(exported, service.children, task))


class _Prediction:
    """One request's way through its pages. The methods that take a deadline run on a thread."""

    # Once it is open.
    file: UploadedFile
    decoding: Decoding

    def __init__(self, route: Predict, query: Query, format: ExportFormat | None) -> None:
        self._route, self.query = route, query
        self._pages = PipelineOptions(pages=query.pages).page_ranges
        asked = [name for name in ("words", "blocks") if getattr(query, name)]
        self._options = [*asked, *(format.needs if format else ())]
        self._failures: list[HTTPException] = []
        self.has_pages = False

    def open(self, slot: Slot, deadline: Deadline) -> None:
        service = self._route.service
        self._job = self._route.variants.with_options(self._options)
        self.decoding = replace(self._job.decoding, pages=self._pages or self._job.decoding.pages)
        content, name = slot.body.take(deadline.check)
        if not content:
            raise InputError("the body is empty; send an image or a document")
        task = DecodeTask(content, self.decoding, service.limits.pages)
        self.file = UploadedFile(task, name, service.children)

    def close(self) -> None:
        if hasattr(self, "file"):
            self.file.close()

    def as_json(self, slot: Slot, deadline: Deadline) -> Response:
        self.open(slot, deadline)
        records = []
        while self.file.pages_left:
            records.append(self.next_record(deadline))
        if len(self._failures) == len(records):
            raise self._failures.pop(0)
        return answer_in_pieces(json_pieces(records if len(records) > 1 else records[0]), JSON)

    def next_json_line(self, deadline: Deadline) -> bytes:
        record = self.next_record(deadline)
        if self._failures:
            raise self._failures.pop()
        return b"".join([*json_pieces(record), b"\n"])

    def next_record(self, deadline: Deadline) -> dict[str, Any]:
        """A page that fails has a record with `error`. An image that fails raises."""
        service, draw = self._route.service, self.query.draw
        item = self.file.next_page(deadline)
        self.has_pages |= self.file.pages_left > 0
        try:
            runner, predictors = rebound(service.runner, service.predictors(deadline), self._job)
            record = _record(runner.process(item, predictors, bool(draw), draw == "preview"))
            self._route.count_page()
        except OarlockError as error:
            deadline.check()
            if (page := item.sample.page) is None:
                raise
            record = item.sample.record() | {"error": with_flags(str(error))}
            self._failures.append(HTTPException(status_of(error), f"page {page}: {error}"))
        return record | {"input": self.file.name}


def _record(result: Result) -> dict[str, Any]:
    """Arrays and image files are left as they are, for `json_pieces`."""
    if "warning" in result.decoded:
        result.decoded["warning"] = with_flags(result.decoded["warning"])
    arrays = {"outputs": result.arrays} if result.arrays else {}
    return replace(result, arrays={}).record() | arrays | result.images
