"""`oarlock models`."""

import json
from typing import Annotated

import typer

from oarlock.cli._options import AsJson
from oarlock.cli._terminal import say_table
from oarlock.errors import InputError
from oarlock.formats.published import published_tasks
from oarlock.pipeline.ocr_models import languages_of


def command(
    word: Annotated[
        str, typer.Argument(metavar="[WORD]", help="A part of a name or a task, or a language.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """List the published models that can be given by name."""
    wanted = word.strip().lower()
    rows = [(name, task, languages_of(name)) for name, task in published_tasks().items()]
    by_language = [row for row in rows if wanted in row[2]]
    rows = by_language or [row for row in rows if wanted in f"{row[0]} {row[1]}".lower()]
    if not rows:
        raise InputError(f"no published model has {word!r} in its name, task or languages")
    if as_json:
        print(json.dumps([dict(zip(("name", "task", "languages"), row)) for row in rows], indent=2))
    else:
        say_table((name, task, " ".join(codes)) for name, task, codes in rows)
