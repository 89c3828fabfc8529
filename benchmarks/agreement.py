"""Whether an engine's outputs are the expected ones."""

from collections.abc import Sequence

import numpy as np

TOLERANCE = 1e-3
DETECTION_COLUMNS = 6


def disagreement(
    got: Sequence[np.ndarray], expected: Sequence[np.ndarray], l2_limit: float | None = None
) -> str | None:
    """Say how `got` differs from `expected`, or return None if they agree.

    Arithmetic below float32 moves single values far, so it is held to an `l2_limit`: on the
    relative L2 error of floats, and on the share of integers that differ.
    """
    float_error, limit = (_l2_error, l2_limit) if l2_limit else (_relative_error, TOLERANCE)
    if len(got) != len(expected):
        return f"{len(got)} outputs, expected {len(expected)}"
    for index, (a, b) in enumerate(zip(got, expected)):
        if a.size == b.size == 0:
            continue
        if a.shape != b.shape:
            return f"output {index} has shape {a.shape}, expected {b.shape}"
        error = float_error(a, b) if b.dtype.kind == "f" else float(np.mean(a != b))
        if not error <= limit:
            return f"output {index} is off by {error:.2g}, allowed {limit:g}"
    return None


def identical(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> bool:
    return [a.tobytes() for a in first] == [a.tobytes() for a in second]


def l2_error(got: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float | None:
    """The largest relative L2 error of the float outputs, if they can be compared."""
    if [a.shape for a in got] != [b.shape for b in expected]:
        return None
    return max(
        (_l2_error(a, b) for a, b in zip(got, expected) if b.dtype.kind == "f"), default=None
    )


def _l2_error(got: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(got - expected) / max(np.linalg.norm(expected), TOLERANCE))


def _relative_error(got: np.ndarray, expected: np.ndarray) -> float:
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return float("inf")
    got, expected = np.where(finite, got, 0), np.where(finite, expected, 0)
    if expected.ndim == 2 and expected.shape[1] == DETECTION_COLUMNS:
        # Detections come in any order, and class, score and box each have their own scale.
        scale = np.maximum(np.abs(expected).max(axis=0), TOLERANCE)
        gaps = (np.abs(got[:, None] - expected[None]) / scale).max(axis=2)
        return float(np.maximum(gaps.min(axis=0).max(), gaps.min(axis=1).max()))
    return float(np.abs(got - expected).max() / max(np.abs(expected).max(), TOLERANCE))
