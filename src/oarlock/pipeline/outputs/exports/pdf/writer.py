"""From inputs and their records to one PDF file."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO

import pikepdf

from oarlock.errors import InputError
from oarlock.pipeline.inputs.documents import is_pdf
from oarlock.pipeline.inputs.pdf.document import Pdf
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.outputs.exports.pdf.earlier_text import remove_invisible_text, without_doubles
from oarlock.pipeline.outputs.exports.pdf.font import InvisibleFont
from oarlock.pipeline.outputs.exports.pdf.image_pages import ImagePage, add_image_page, images_of
from oarlock.pipeline.outputs.exports.pdf.invisible_text import add_text
from oarlock.pipeline.outputs.exports.pdf.signatures import refuse_signed, remove_signatures
from oarlock.pipeline.postprocessing import Decoded

_PART_BYTES = 16 << 20  # of images, which are held in memory until they are saved


def write(documents: Iterable[OcrDocument], target: ExportTarget) -> None:
    with ExitStack() as stack:
        parts = stack.enter_context(closing(_parts(documents, target)))
        first, is_last = next(parts)
        if is_last:
            _save(first, target.stream)
            return
        beside = target.path and target.path.parent
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=beside)))
        paths = []
        for number, (part, _) in enumerate(chain([(first, False)], parts)):
            paths.append(str(folder / f"{number}.pdf"))
            with open(paths[-1], "wb") as stream:
                _save(part, stream)
        _join(paths, folder / "whole.pdf")
        with (folder / "whole.pdf").open("rb") as whole:
            shutil.copyfileobj(whole, target.stream)


def _parts(
    documents: Iterable[OcrDocument], target: ExportTarget
) -> Generator[tuple[pikepdf.Pdf, bool], None, None]:
    """Each is open until the next is asked for, and comes with whether it is the last."""
    images = _ImagePart()
    for document, is_last in _marking_the_last(documents):
        try:
            if is_pdf(document.source):
                if images.count:
                    yield images.take(), False
                with _with_text(document, target.drop_signature) as file:
                    yield file, is_last
                continue
            records = _Records(document)
            for number, image in enumerate(images_of(document), 1):
                # What came in memory stays there.
                if images.nbytes > _PART_BYTES and isinstance(document.source, Path):
                    yield images.take(), False
                images.add(image, records.of(number))
        except pikepdf.PdfError as error:
            cause = str(error).rpartition(": ")[2]
            raise InputError(f"{document.name} is too damaged to add text to: {cause}") from None
    if images.count:
        yield images.take(), True


def _marking_the_last(documents: Iterable[OcrDocument]) -> Iterator[tuple[OcrDocument, bool]]:
    for document, following in pairwise(chain(documents, [None])):
        if document is not None:
            yield document, following is None


class _Records:
    """A document's, for pages that are asked for in order."""

    def __init__(self, document: OcrDocument) -> None:
        self._records = document.records()
        self._next = next(self._records, None)

    def of(self, number: int) -> Decoded:
        while self._next is not None and self._next.get("page", 1) < number:
            self._next = next(self._records, None)
        return self._next if self._next and self._next.get("page", 1) == number else {}


class _ImagePart:
    def __init__(self) -> None:
        self._font = InvisibleFont(pikepdf.new())
        self.count = self.nbytes = 0

    def add(self, image: ImagePage, record: Decoded) -> None:
        page, (width, height), nbytes = add_image_page(self._font.file, image)
        self.count, self.nbytes = self.count + 1, self.nbytes + nbytes
        if lines := record.get("lines"):
            across, down = record["size"]
            add_text(page, self._font, lines, (width / across, 0, 0, -height / down, 0, height))

    def take(self) -> pikepdf.Pdf:
        """It then starts afresh."""
        font, self._font = self._font, InvisibleFont(pikepdf.new())
        self.count = self.nbytes = 0
        font.finish()
        return font.file


@contextmanager
def _with_text(document: OcrDocument, drop_signature: bool) -> Iterator[pikepdf.Pdf]:
    if not drop_signature:
        refuse_signed(document.source)
    with (
        document.open() as stream,
        pikepdf.open(stream) as file,
        closing(Pdf(document.source, document.decoding)) as drawn,
    ):
        remove_signatures(file)
        pages, font = list(file.pages), InvisibleFont(file)
        for record in document.records():
            if not (lines := [line for line in record.get("lines", ()) if "source" not in line]):
                continue
            if len(pages) != drawn.count or not 0 < record["page"] <= len(pages):
                raise InputError(
                    f"{document.name} is too damaged to add text to: pages are missing"
                )
            page, own = pages[record["page"] - 1], drawn.own_text(record["page"], record["size"])
            if own.has_invisible_text:
                if "warning" in record:  # The earlier text is likely the better one.
                    continue
                remove_invisible_text(file, page)
            if lines := without_doubles(lines, own.characters):
                add_text(page, font, lines, own.to_page)
        font.finish()
        yield file


def _save(file: pikepdf.Pdf, stream: BinaryIO) -> None:
    """No stream is decoded, and any restrictions on the file stay."""
    file.save(
        stream,
        min_version="1.5",
        compress_streams=False,
        fix_metadata_version=False,
        encryption=file.is_encrypted,
        deterministic_id=not file.is_encrypted,
    )
    file.close()


def _join(paths: list[str], whole: Path) -> None:
    """Only qpdf's own job copies pages without holding their streams in memory."""
    settings = ["--stream-data=preserve", "--remove-unreferenced-resources=no", "--no-warn"]
    pikepdf.Job(["qpdf", "--empty", *settings, "--pages", *paths, "--", str(whole)]).run()
