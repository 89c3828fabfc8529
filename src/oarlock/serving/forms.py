"""Multipart forms, parsed in memory so that no upload touches the disk."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from oarlock.errors import InputError

_ONE_FILE = "expected a form with one file and no other fields, as from curl -F file=@page.png"
_BLOCK_BYTES = 1 << 18
_MOST_PARTS_NAMED = 8

# It would warn in the server's log of each malformed form.
logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


class Payload(NamedTuple):
    content: bytes
    file_name: str | None  # of a form's file


def file_of_form(form: bytes, content_type: str, check: Callable[[], None]) -> Payload:
    """`check` is called for each block, and raises to stop."""
    parts = _parse(form, content_type, _ONE_FILE, check)
    if len(parts) != 1 or not isinstance(parts[0], File):
        raise _wrong_parts(_ONE_FILE, parts)
    return _payload(parts[0])


def parts_of_form(
    form: bytes, content_type: str, names: Sequence[str], check: Callable[[], None]
) -> list[Payload]:
    example = " ".join(f"-F {name}=@PATH" for name in names)
    expected = f"expected a form with {' and '.join(names)}, as from curl {example}"
    parts = _parse(form, content_type, expected, check)
    by_name = {_text(part.field_name): part for part in parts}
    if len(parts) != len(names) or by_name.keys() != set(names):
        raise _wrong_parts(expected, parts)
    return [_payload(by_name[name]) for name in names]


def _parse(
    form: bytes, content_type: str, expected: str, check: Callable[[], None]
) -> list[Field | File]:
    parts: list[Field | File] = []
    is_complete = False

    def on_part(part: Field | File) -> None:
        parts.append(part)
        if len(parts) == _MOST_PARTS_NAMED:
            raise _wrong_parts(expected, parts)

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
        raise InputError(f"{expected}; this form is malformed or cut short")
    return parts


def _payload(part: Field | File) -> Payload:
    if isinstance(part, Field):
        return Payload(part.value or b"", None)
    with part.file_object as held:  # closed now, since the parser is in a reference cycle
        held.seek(0)
        return Payload(held.read(), _text(part.file_name))


def _wrong_parts(expected: str, parts: list[Field | File]) -> InputError:
    names = [f"{type(part).__name__.lower()} {_text(part.field_name)!r}" for part in parts]
    return InputError(f"{expected}; got {', '.join(names) or 'none'}")


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
