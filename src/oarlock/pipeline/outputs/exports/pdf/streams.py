"""New streams. Saving compresses nothing, so that a file's own streams stay as they are."""

from __future__ import annotations

import zlib
from typing import Any

import pikepdf


def compressed(file: pikepdf.Pdf, data: bytes, **entries: Any) -> pikepdf.Stream:
    return file.make_stream(zlib.compress(data), Filter=pikepdf.Name.FlateDecode, **entries)
