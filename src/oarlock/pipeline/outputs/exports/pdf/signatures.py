"""Digital signatures, which any change to a PDF makes void."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oarlock.errors import InputError
from oarlock.pipeline.extras import require
from oarlock.pipeline.inputs.documents import is_pdf


def refuse_signed(source: Path | bytes) -> None:
    if not is_pdf(source):
        return
    pikepdf = require("pikepdf", "writing a PDF")
    try:
        with pikepdf.open(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
            is_signed = bool(list(_signed_fields(file))) or "/DocMDP" in _entry(file.Root, "/Perms")
    except (pikepdf.PdfError, pikepdf.PasswordError, OSError):  # Reading it reports that.
        return
    if is_signed:
        raise InputError(
            "the PDF is signed, and adding text would void the signature; "
            "`drop_signature=True` accepts that"
        )


def remove_signatures(file: Any) -> None:
    """Or viewers would call the file tampered with. What they show on the page stays."""
    for field in list(_signed_fields(file)):
        del field["/V"]
    if "/Perms" in file.Root:
        del file.Root["/Perms"]
    if "/SigFlags" in _entry(file.Root, "/AcroForm"):
        del file.Root.AcroForm["/SigFlags"]


def _signed_fields(file: Any) -> Iterator[Any]:
    """A field that waits for a signature has no value."""
    fields, seen = list(_entry(_entry(file.Root, "/AcroForm"), "/Fields")), set()
    while fields:
        field = fields.pop()
        if not getattr(field, "is_indirect", False) or field.objgen not in seen:
            seen.add(getattr(field, "objgen", None))
            if "/ByteRange" in _entry(field, "/V"):
                yield field
            fields.extend(_entry(field, "/Kids"))


def _entry(owner: Any, key: str) -> Any:
    """A dictionary or an array. Whatever else a file has there counts as an empty one."""
    pikepdf = require("pikepdf", "writing a PDF")
    value = owner.get(key) if isinstance(owner, pikepdf.Dictionary) else None
    return value if isinstance(value, (pikepdf.Dictionary, pikepdf.Array)) else ()
