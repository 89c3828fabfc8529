"""The one file of a multipart form, which never touches the disk."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from oarlock.errors import InputError

_ONE_FILE = "expected a form with one file and no other fields, as from curl -F file=@page.png"
_BLOCK_BYTES = 1 << 18
_MOST_PARTS_NAMED = 8

# It would warn in the server's log of each malformed form.
logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


def file_of_form(form: bytes, content_type: str, check: Callable[[], None]) -> tuple[bytes, str]:
    """The file's content and name. `check` is called for each block, and raises to stop."""
    parts: list[Field | File] = []
    is_complete = False

    def on_part(part: Field | File) -> None:
        parts.append(part)
        if len(parts) == _MOST_PARTS_NAMED:
            raise _wrong_parts(parts)

    def on_end() -> None:
        nonlocal is_complete
        is_complete = True

    try:
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        in_memory = {"MAX_MEMORY_FILE_SIZE": math.inf}
        parser = FormParser(
            "multipart/form-data", on_part, on_part, on_end, boundary, config=in_memory
        )
        for start in range(0, len(form), _BLOCK_BYTES):
            check()
            parser.write(form[start : start + _BLOCK_BYTES])
    except FormParserError:  # Its message quotes bytes as Python writes them.
        is_complete = False
    if not is_complete:
        raise InputError(f"{_ONE_FILE}; this form is malformed or cut short")
    if len(parts) != 1 or not isinstance(file := parts[0], File):
        raise _wrong_parts(parts)
    with file.file_object as held:  # closed now, since the parser is in a reference cycle
        held.seek(0)
        return held.read(), _text(file.file_name)


def _wrong_parts(parts: list[Field | File]) -> InputError:
    names = [f"{type(part).__name__.lower()} {_text(part.field_name)!r}" for part in parts]
    return InputError(f"{_ONE_FILE}; got {', '.join(names) or 'none'}")


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
