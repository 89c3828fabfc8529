"""PDFium, which may be in only one thread at a time, even for different files."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from oarlock.pipeline.extras import require

ADDRESS, INT = ctypes.c_void_p, ctypes.c_int
POINTS_PER_INCH = 72
PDFIUM_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=PDFIUM_LOCK.acquire,
        after_in_parent=PDFIUM_LOCK.release,
        after_in_child=PDFIUM_LOCK.release,
    )


def pdfium() -> Any:
    return require("pypdfium2", "reading a PDF")


@cache
def quick_call(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    """A function of PDFium's that takes plain addresses and keeps the GIL.

    Some pages have an object for each character, so these are called thousands of times.
    """
    address = ctypes.cast(getattr(pdfium().raw, name), ADDRESS).value
    return ctypes.PYFUNCTYPE(result, *arguments)(address or 0)


def address_of(handle: Any) -> int:
    return ctypes.cast(handle, ADDRESS).value or 0
