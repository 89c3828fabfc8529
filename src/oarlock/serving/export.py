"""POST /export: a file and its records in, an exported file out. No model runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from oarlock.errors import InputError
from oarlock.pipeline.outputs.exports import ExportFormat
from oarlock.serving.answers import answer_in_pieces
from oarlock.serving.bodies import Body
from oarlock.serving.child_main import ChildTask
from oarlock.serving.children import ChildPool
from oarlock.serving.deadlines import Deadline
from oarlock.serving.export_task import ExportTask, SignatureTask
from oarlock.serving.job_variants import STREAMED, JobVariants
from oarlock.serving.queries import parse_query
from oarlock.serving.service import Service

_LONGEST_NAME = 200  # characters


@dataclass(frozen=True)
class ExportRoute:
    service: Service
    variants: JobVariants

    async def answer(self, request: Request) -> Response:
        query = parse_query(request.query_params, "format", "drop_signature")
        if query.format is None:
            raise InputError("name the format, as in /export?format=pdf")
        if (format := self.variants.format_named(query.format)) == STREAMED:
            raise InputError("the records are JSON Lines already")
        return await self.service.answer(request, partial(self._work, format, query.drop_signature))

    def _work(
        self, format: ExportFormat, drop_signature: bool, body: Body, deadline: Deadline
    ) -> Response:
        service = self.service
        file, records = body.take_parts(("file", "records"), deadline.check)
        options = service.job.decoding, drop_signature, service.limits
        task = ExportTask(
            format, file.file_name, file.content, records.content, *options, is_trusted=False
        )
        check_signature(service.children, task, deadline)
        return exported(service.children, task, deadline)


def check_signature(children: ChildPool, task: ExportTask, deadline: Deadline) -> None:
    is_at_risk = task.format.name == "pdf" and not task.drop_signature
    if is_at_risk and any(_replies(children, SignatureTask(task.content), deadline)):
        raise HTTPException(
            409,
            "the PDF is signed, and adding text would void the signature; "
            "drop_signature=true in the query accepts that",
        )


def exported(children: ChildPool, task: ExportTask, deadline: Deadline) -> Response:
    chunks: list[bytes] = _replies(children, task, deadline)
    stem = PureWindowsPath(task.name or "").stem[:_LONGEST_NAME] or "result"  # splits at \ and /
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(stem)}.{task.format.name}",
        "Content-Length": str(sum(map(len, chunks))),
        "X-Content-Type-Options": "nosniff",
    }
    return answer_in_pieces(chunks, task.format.media_type, headers)


def _replies(children: ChildPool, task: ChildTask, deadline: Deadline) -> list[Any]:
    owner = object()
    with children.borrow(owner, task, deadline) as child:
        replies = list(iter(partial(child.next_reply, owner, task, deadline), None))
        child.reset()
    return replies
