"""Writing an exported file. That parses the upload, so it runs in a child process."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from oarlock.errors import InputError, LimitError, OarlockError
from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.outputs.exports import ExportFormat
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.outputs.exports.pdf.signatures import refuse_signed
from oarlock.pipeline.runners.job import cause_of
from oarlock.serving.limits import RequestLimits
from oarlock.serving.records import check_records, read_records

_CHUNK_BYTES = 1 << 22
_MOST_GROWTH = 4  # The server holds the file until the client has read it.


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
    limits: RequestLimits
    is_trusted: bool = True  # False if the records are a client's

    @property
    def nbytes(self) -> int:
        return len(self.content) + len(self.records)

    def replies(self) -> Iterator[bytes]:
        if not self.is_trusted:
            check_records(self.records, self.format, self.limits.pages)
        records = partial(read_records, self.records, self.is_trusted)
        document = OcrDocument(self.name or "", self.content, self.decoding, records)
        stream = io.BytesIO()
        try:
            self.format.write([document], ExportTarget(stream, drop_signature=self.drop_signature))
        except Exception as error:
            if self.is_trusted or isinstance(error, OarlockError):
                raise
            raise InputError(f"the records do not fit the file ({cause_of(error)})") from None
        if stream.seek(0, io.SEEK_END) > _MOST_GROWTH * self.limits.body_bytes:
            raise LimitError(
                f"the {self.format.name} file would be larger than {_MOST_GROWTH} times "
                f"--max-megabytes {self.limits.body_megabytes:g}"
            )
        stream.seek(0)
        yield from iter(partial(stream.read, _CHUNK_BYTES), b"")
