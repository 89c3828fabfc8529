"""PDFium, which may be in only one thread at a time, even for different files."""

from __future__ import annotations

import os
import threading
from typing import Any

from oarlock.pipeline.extras import require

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
