"""What a task works on: an image, or a page of a document."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from oarlock.core.types import Array


@dataclass(frozen=True)
class TextLayer:
    """What OCR needs to check a PDF's own lines, and to recognize only the rest."""

    fonts: tuple[frozenset[str], ...]  # those of each of the page's lines
    samples: tuple[dict[str, Any], ...]  # a `font`, some `text` in it, and its `corners`
    rest: Array | None  # the page without those lines, unless nothing else on it can be text


@dataclass(frozen=True)
class Page:
    rgb: Array
    # Lines of a PDF's text layer, which replace what the pixels show in their place.
    lines: tuple[dict[str, Any], ...] = ()
    dpi: float | None = None  # of a scanned PDF page that was drawn at its own resolution
    layer: TextLayer | None = None
    # As an image's file has them. The resolution is across, then down, for these pixels.
    stated_dpi: tuple[float, float] | None = None
    color_profile: bytes | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.rgb.shape[1], self.rgb.shape[0]

    @property
    def nbytes(self) -> int:
        return self.rgb.nbytes * (1 if self.layer is None or self.layer.rest is None else 2)
