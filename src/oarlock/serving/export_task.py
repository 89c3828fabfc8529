"""Writing an exported file. That parses the upload, so it runs in a child process."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from oarlock.errors import InputError, OarlockError
from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.outputs.exports import ExportFormat
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.outputs.exports.signatures import refuse_signed
from oarlock.pipeline.runners.job import cause_of
from oarlock.serving.records import check_records, read_records

_CHUNK_BYTES = 1 << 22


@dataclass(frozen=True)
class SignatureTask:
    """Replies whether the file is a signed PDF."""

    content: bytes

    @property
    def nbytes(self) -> int:
        return len(self.content)

    def replies(self) -> Iterator[bool]:
        try:
            refuse_signed(self.content)
        except InputError:
            yield True
        else:
            yield False


@dataclass(frozen=True)
class ExportTask:
    """Replies with the file, in chunks."""

    format: ExportFormat
    name: str | None
    content: bytes
    records: bytes  # JSON Lines
    decoding: Decoding
    drop_signature: bool
    most_pages: int | None = None  # if the records are a client's, and so must be validated

    @property
    def nbytes(self) -> int:
        return len(self.content) + len(self.records)

    def replies(self) -> Iterator[bytes]:
        is_trusted = self.most_pages is None
        if self.most_pages is not None:
            check_records(self.records, self.format, self.most_pages)
        records = partial(read_records, self.records, is_trusted)
        document = OcrDocument(self.name or "", self.content, self.decoding, records)
        stream = io.BytesIO()
        try:
            self.format.write([document], ExportTarget(stream, drop_signature=self.drop_signature))
        except Exception as error:
            if is_trusted or isinstance(error, OarlockError):
                raise
            raise InputError(f"the records do not fit the file ({cause_of(error)})") from None
        stream.seek(0)
        yield from iter(partial(stream.read, _CHUNK_BYTES), b"")
