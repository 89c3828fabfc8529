"""The options that `oarlock run`, `oarlock serve` and `Pipeline` share."""

from __future__ import annotations

import math
import re
import sys
from dataclasses import dataclass, field

from oarlock.errors import InputError
from oarlock.pipeline.choices import Choices
from oarlock.pipeline.pictures import MOST_PIXELS, Decoding


@dataclass(frozen=True)
class Settings:
    choices: Choices = field(default_factory=Choices)
    outputs: tuple[str, ...] | None = None  # the inner tensors at which the model was made to end
    columns: bool = False
    rows: bool = False
    keep_size: bool = False
    dpi: float | None = None  # by default a scan's own, or else 200
    pages: tuple[range, ...] | None = None  # counted from 1
    draw: bool = False
    engine: str = "native"
    threads: int | None = None
    precision: str = "float32"  # as asked for; each machine uses it if it can
    most_pixels: int = MOST_PIXELS
    for_ocr: bool = False  # set when the job is planned

    def __post_init__(self) -> None:
        if self.dpi is not None and not 0 < self.dpi < math.inf:
            raise InputError(f"--dpi takes a number above 0, got {self.dpi}")
        if math.isnan(self.choices.threshold or 0):
            raise InputError("--threshold takes a number, got nan")
        if not 0 <= (self.choices.pixel_threshold or 0) < 1:
            raise InputError("--pixel-threshold takes a probability, from 0 to below 1")
        if not 0 <= (self.choices.unclip_ratio or 0) <= 10:
            raise InputError("--unclip-ratio takes a number from 0 to 10")
        if self.columns and self.rows:
            raise InputError("give --columns or --rows, not both")

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.most_pixels, self.dpi, self.for_ocr)


def parse_pages(text: str) -> tuple[range, ...]:
    """Such as "1-3,7,10-"."""
    ranges = []
    for part in text.strip(" ,").split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:([-\u2013])\s*([0-9]{1,9})?\s*)?", part)
        first, dash, last = match.groups() if match else ("0", None, None)
        stop = int(last or first) + 1 if last or not dash else sys.maxsize
        if not 0 < int(first) < stop:
            raise InputError(f"--pages takes pages from 1 up, such as 1-3,7,10-; got {text!r}")
        ranges.append(range(int(first), stop))
    return tuple(ranges)
