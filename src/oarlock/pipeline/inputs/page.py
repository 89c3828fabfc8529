"""What a task works on: an image, or a page of a document."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from oarlock.core.types import Array


@dataclass(frozen=True)
class Page:
    rgb: Array
    # Lines of a PDF's text layer that stand in for what the pixels show in their place.
    lines: tuple[dict[str, Any], ...] = ()
    dpi: float | None = None  # of a scanned PDF page that was drawn at its own resolution
