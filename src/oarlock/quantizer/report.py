"""The quantizer's report. Its field names are the keys of `oarlock quantize --json`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class LayerReport:
    name: str
    kind: str
    weights: int
    harm: float | None  # sensitivity: the last layers' relative error with only this in int8
    left_because: str | None  # None if it is in int8


@dataclass(frozen=True)
class Report:
    given_samples: int
    distinct_samples: int  # neither blank nor duplicates
    calibration_samples: int
    test_samples: int
    perturbed_samples: int  # made from the test samples
    guarded: bool  # whether the accuracy check ran; if not, test samples also calibrated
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
