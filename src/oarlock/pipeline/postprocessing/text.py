"""The text in a CTC recognizer's scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oarlock.core.ctc import character_starts
from oarlock.core.ops.ctc import GreedyCtc
from oarlock.core.types import Array
from oarlock.pipeline.direction import in_logical_order
from oarlock.pipeline.postprocessing import Decoded, LabelCountError, misfit, rounded, title_hint
from oarlock.pipeline.preprocessing.steps import Frame


class BestPath(NamedTuple):
    """What CTC decoding needs of each step."""

    classes: Array  # the likeliest; 0 is the blank
    scores: Array  # its probability
    spaces: Array  # the probability of a space

    @property
    def starts(self) -> Array:
        """The steps at which a character begins."""
        return character_starts(self.classes)


@dataclass(frozen=True)
class Text:
    labels: tuple[str, ...] | None = None  # the dictionary, without the blank
    # Their number, if the model is compiled to give its best path in place of its probabilities.
    fused_classes: int | None = None

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        path = self.best_path(outputs)
        starts = path.starts
        score = path.scores[starts].mean() if len(starts) else 0
        return {
            "text": in_logical_order("".join(self.spell(path.classes[starts]))),
            "score": rounded(score),
        }

    def best_path(self, outputs: Sequence[Array]) -> BestPath:
        classes, labels = self.fused_classes, self.labels or ()
        if classes is None:
            if outputs[0].dtype.kind != "f" or outputs[0].ndim != 3 or len(outputs[0]) != 1:
                raise misfit("a text recognizer", "scores of shape [1, steps, classes]", outputs)
            classes = outputs[0].shape[2]
        # Class 0 is the blank. Most models have one more class after the dictionary, for a space.
        extra = classes - len(labels)
        if extra not in (1, 2):
            raise LabelCountError(
                f"the recognizer has {classes} classes, so its dictionary must have "
                f"{classes - 2} or {classes - 1} entries; got {len(labels)}"
                + title_hint(labels, classes - 1)
            )
        scores, best, last = outputs if self.fused_classes else GreedyCtc().compute(outputs[0])
        return BestPath(best[0], scores[0], last[0] * (extra == 2))

    def spell(self, classes: Array) -> list[str]:
        labels = self.labels or ()
        return [labels[i - 1] if i <= len(labels) else " " for i in classes.tolist()]
