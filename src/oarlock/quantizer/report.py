"""What there is to tell about a quantized model."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class LayerReport:
    name: str
    kind: str
    weights: int
    harm: float | None  # the relative error at the last layers, with only this one in int8
    left_because: str | None  # None if it is in int8


@dataclass(frozen=True)
class Report:
    given_samples: int
    distinct_samples: int  # neither blank nor duplicates
    calibration_samples: int
    test_samples: int
    perturbed_samples: int  # made from the test samples
    guarded: bool  # or else the test samples served for calibration too
    task: str | None
    measure: str  # what `error` is
    error: float
    max_error: float | None
    error_bound: float | None  # with 95% confidence, for inputs like the samples
    change: float | None  # in probabilities; None with no task, where `error` is continuous
    max_change: float | None
    perturbed_change: float | None  # with no task, the relative error
    max_perturbed_change: float | None
    layers: tuple[LayerReport, ...]
    warnings: tuple[str, ...]
