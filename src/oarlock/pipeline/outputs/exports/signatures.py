"""Digital signatures, which any change to a PDF makes void."""

from __future__ import annotations

from pathlib import Path

from oarlock.errors import InputError
from oarlock.pipeline.extras import require
from oarlock.pipeline.inputs.documents import is_pdf


def refuse_signed(path: Path) -> None:
    if _is_signed(path):
        raise InputError(
            "the PDF is signed, and adding text would void the signature; "
            "`drop_signature=True` accepts that"
        )


def _is_signed(path: Path) -> bool:
    """A file that cannot be opened is reported when it is read."""
    if not is_pdf(path):
        return False
    pikepdf = require("pikepdf", "writing a PDF")
    try:
        with pikepdf.open(path) as file:
            # An empty field for a signature has no value.
            fields = list(file.Root.get("/AcroForm", {}).get("/Fields", ()))
            seen = set()
            while fields:
                field = fields.pop()
                if isinstance(field, pikepdf.Dictionary) and field.objgen not in seen:
                    seen |= {field.objgen} - {(0, 0)}
                    value = field.get("/V")
                    if isinstance(value, pikepdf.Dictionary) and "/ByteRange" in value:
                        return True
                    fields += field.get("/Kids", ())
            return "/DocMDP" in file.Root.get("/Perms", {})
    except (pikepdf.PdfError, pikepdf.PasswordError, OSError, TypeError, AttributeError):
        return False
