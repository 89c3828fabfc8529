"""What there is to tell about a quantised model."""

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
    calibration_samples: int
    test_samples: int
    guarded: bool  # or else the test samples served for calibration too
    task: str | None
    measure: str  # what `error` is
    error: float
    max_error: float | None
    layers: tuple[LayerReport, ...]
    warnings: tuple[str, ...]
