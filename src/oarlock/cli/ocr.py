"""`oarlock ocr`."""

from typing import Annotated

import typer

from oarlock.cli._batch import run_batch
from oarlock.cli._destination import Destination
from oarlock.cli._jobs import JobArguments, OcrArguments, with_job_arguments

_NOT_FOR_OCR = ("task", "raw", "outputs", "masks", "pictures")


@with_job_arguments(Destination, OcrArguments, without=_NOT_FOR_OCR)
def command(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Images, PDF files, folders, globs, or - for stdin."
        ),
    ],
    arguments: JobArguments,
) -> None:
    """Recognize the text in scans, and give it as text, a searchable PDF or Markdown."""
    destination = arguments.group(Destination)
    run_batch(arguments.for_ocr, inputs, destination, arguments.labels_file, shows_text=True)
