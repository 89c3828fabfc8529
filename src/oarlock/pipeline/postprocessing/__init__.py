"""From a model's outputs for one image to plain values, one module for each task."""

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.core.types import Array
from oarlock.errors import ModelError
from oarlock.pipeline.preprocessing.steps import Frame

# What JSON can hold, except that "mask" is an array of the image's size (of integers, or for
# matting of floats from 0 to 1), and "picture" an RGB one.
Decoded = dict[str, Any]
Postprocessor = Callable[[Sequence[Array], Frame], Decoded]


class LabelCountError(ModelError):
    """The labels do not fit the model, so no input could give a result."""


def miscounted(classes: int, labels: Sequence[str]) -> LabelCountError:
    return LabelCountError(
        f"the model has {classes} classes, got {len(labels)} labels{title_hint(labels, classes)}"
    )


def title_hint(labels: Sequence[str], most: int) -> str:
    return f"; if {labels[0]!r} is a title, remove it" if len(labels) > max(most, 0) else ""


def misfit(task: str, expected: str, outputs: Sequence[Array]) -> ModelError:
    got = ", ".join(f"{output.dtype}{list(output.shape)}" for output in outputs)
    return ModelError(
        f"{task} gives {expected}, but this model gave {got}; `raw=True` shows the arrays"
    )


def label_of(labels: Sequence[str] | None, index: int) -> str:
    if labels is None:
        return str(index)
    if index >= len(labels):
        raise ModelError(f"the model gave class {index}, but there are only {len(labels)} labels")
    return labels[index]


def rounded(score: Any) -> float:
    return round(float(score), 5)
