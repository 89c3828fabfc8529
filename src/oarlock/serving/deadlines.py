"""A request's deadline, shared with the threads that work for it."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from oarlock.errors import LimitError


@dataclass
class Deadline:
    seconds: float
    start: float = field(default_factory=time.monotonic)
    is_canceled: bool = False  # nobody waits for the result any more

    @property
    def end(self) -> float:
        return self.start + self.seconds

    @property
    def seconds_left(self) -> float:
        return self.end - time.monotonic()

    @property
    def is_over(self) -> bool:
        return self.is_canceled or self.seconds_left <= 0

    def check(self) -> None:
        if self.is_over:
            raise LimitError("the run went past its timeout")
