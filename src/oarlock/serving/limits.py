"""What the server allows a request."""

from __future__ import annotations

import math
from dataclasses import dataclass

from oarlock.errors import InputError


@dataclass(frozen=True)
class RequestLimits:
    body_megabytes: float = 64
    megapixels: float = 64  # of an image or a page
    pages: int = 100
    queue: int = 64  # requests that wait, beside the one that each thread runs
    seconds: float = 120  # from a request's arrival to its answer, or for each page of a stream

    def __post_init__(self) -> None:
        for option, value in [
            ("--max-megabytes", self.body_megabytes),
            ("--max-megapixels", self.megapixels),
            ("--timeout", self.seconds),
        ]:
            if not 0 < value < math.inf:
                raise InputError(f"{option} takes a number above 0, got {value}")

    @property
    def body_bytes(self) -> int:
        return round(self.body_megabytes * 1e6)

    @property
    def pixels(self) -> int:
        return round(self.megapixels * 1e6)


# A color scan takes 1 or 2 MB a page. The shorter queue keeps the memory for bodies about the same.
OCR_LIMITS = RequestLimits(body_megabytes=256, pages=1000, queue=16)
