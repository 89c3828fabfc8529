"""An int8 model's measured agreement with float32, and the accuracy check's limits on it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from oarlock.quantizer.measures import Difference, Measure

_ALPHA = 0.05  # one minus the confidence of a bound


@dataclass(frozen=True)
class Agreement:
    error: float
    error_bound: float | None
    change: float | None
    perturbed_samples: int
    perturbed_change: float | None


def agreement_of(
    measure: Measure, given: Difference, perturbed: Difference, perturbed_samples: int
) -> Agreement:
    wrong = round(given.error * given.whole)
    return Agreement(
        given.error,
        upper_bound(wrong, given.whole) if measure.counts_trials else None,
        given.change if measure.task else None,
        perturbed_samples,
        perturbed.change if perturbed_samples else None,
    )


def upper_bound(wrong: int, trials: int) -> float:
    """The one-sided Clopper-Pearson upper bound on an error rate."""
    if wrong >= trials:
        return 1.0
    log_ways = [
        math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        for k in range(wrong + 1)
    ]
    low, high = wrong / trials, 1.0
    for _ in range(30):
        rate = (low + high) / 2
        chance = sum(
            math.exp(ways + k * math.log(rate) + (trials - k) * math.log1p(-rate))
            for k, ways in enumerate(log_ways)
        )
        low, high = (rate, high) if chance > _ALPHA else (low, rate)
    return high


class Breach(NamedTuple):
    meaning: str
    value: float
    limit: float


@dataclass(frozen=True)
class Limits:
    measure: Measure
    error: float
    change: float | None
    perturbed_change: float

    def breach(self, found: Agreement) -> Breach | None:
        change = "change in probabilities" if self.measure.task else self.measure.meaning
        for meaning, value, limit in [
            (self.measure.meaning, found.error, self.error),
            (change, found.change, self.change),
            (f"{change} on perturbed samples", found.perturbed_change, self.perturbed_change),
        ]:
            if value is not None and limit is not None and not value <= limit:
                return Breach(meaning, value, limit)
        return None


def limits_for(measure: Measure, max_error: float | None) -> Limits:
    """A larger `max_error` widens the other limits. A smaller one does not, since it may be 0."""
    error = measure.default_limit if max_error is None else float(max_error)
    widening = max(error / measure.default_limit, 1)
    change, perturbed = (limit * widening for limit in measure.change_limits)
    return Limits(measure, error, change if measure.task else None, perturbed)
