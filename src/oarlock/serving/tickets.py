"""A request's deadline, as the threads that work for it see it."""

from __future__ import annotations

import time
from dataclasses import dataclass

from oarlock.errors import LimitError


@dataclass
class Ticket:
    arrival: float  # by time.monotonic
    seconds: float
    is_abandoned: bool = False  # nobody waits for its result any more

    @property
    def deadline(self) -> float:
        return self.arrival + self.seconds

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def is_over(self) -> bool:
        return self.is_abandoned or self.seconds_left <= 0

    def check(self) -> None:
        if self.is_over:
            raise LimitError("the run went past its timeout")
