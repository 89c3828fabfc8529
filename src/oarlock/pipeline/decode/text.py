"""The text in a CTC recogniser's scores."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.decode import Decoded, LabelCountError, misfit, rounded, title_hint
from oarlock.pipeline.prepare.steps import Frame

_RIGHT_TO_LEFT = ("R", "AL", "AN")  # Unicode's classes for such letters and for Arabic digits


@dataclass(frozen=True)
class Text:
    labels: tuple[str, ...] | None = None  # the dictionary, without the blank

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        if outputs[0].dtype.kind != "f" or outputs[0].ndim != 3 or len(outputs[0]) != 1:
            raise misfit("a text recogniser", "scores of shape [1, steps, classes]", outputs)
        scores, labels = outputs[0][0], self.labels or ()
        # Class 0 is the blank. Most models have one more class after the dictionary, for a space.
        if scores.shape[1] - len(labels) not in (1, 2):
            raise LabelCountError(
                f"the recogniser has {scores.shape[1]} classes, so its dictionary must have "
                f"{scores.shape[1] - 2} or {scores.shape[1] - 1} entries; got {len(labels)}"
                + title_hint(labels, scores.shape[1] - 1)
            )
        best = scores.argmax(axis=1)
        steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
        text = "".join(labels[i - 1] if i <= len(labels) else " " for i in best[steps])
        score = scores[steps, best[steps]].mean() if len(steps) else 0
        return {"text": _in_reading_order(text), "score": rounded(score)}


def _in_reading_order(text: str) -> str:
    """A recogniser scans from the left, even where the script runs from the right."""
    if not any(unicodedata.bidirectional(c) in _RIGHT_TO_LEFT for c in text):
        return text
    # PaddleX uses this one of python-bidi's two implementations. Only it mirrors brackets.
    from bidi.algorithm import get_display  # type: ignore[import-untyped, unused-ignore]

    return str(get_display(text))
