"""Classifiers that tell which way up a line or a page is, and places on a turned image.

A turn is a quarter, counterclockwise. An image that lies 90 degrees clockwise needs one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.model import Model
from oarlock.model.model import summary_of
from oarlock.pipeline.configuration import read_configuration
from oarlock.pipeline.configuration.overrides import choose_configuration
from oarlock.pipeline.configuration.settled import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Configuration,
    line_steps,
)
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.classes import Classes
from oarlock.pipeline.postprocessing.text_boxes import TALL
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.tasks.stages import Predictors, Stage

LINE_ANGLES = (0, 180)
PAGE_ANGLES = (0, 90, 180, 270)


@dataclass(frozen=True)
class Orienter:
    stage: Stage
    angles: tuple[int, ...]  # for each class

    def turns(self, predictors: Predictors, rgb: Array) -> int:
        (best,) = predictors.predict(self.stage, rgb)["classes"]
        return self.angles[int(best["id"])] // 90


def count_classes(model: Model) -> int | None:
    """For a classifier: how many classes it has, or -1 if it does not say."""
    dims = model.outputs[0].dims if len(model.outputs) == 1 else None
    return dims[1] if dims is not None and len(dims) == 2 else None


def choose_orienter(model: Model, angles: tuple[int, ...]) -> Orienter:
    expected = f"expected a classifier of the angles {', '.join(map(str, angles))}"
    if (classes := count_classes(model)) not in (len(angles), -1):
        got = "another kind of model" if classes is None else f"one of {classes} classes"
        raise InputError(f"{expected}, got {got}")
    is_described = read_configuration(summary_of(model).side_files) is not None
    configuration = choose_configuration(
        model, PipelineOptions(task="classes", bgr=None if is_described else False)
    )
    if not is_described:
        configuration = _as_published(configuration, angles)
    assert isinstance(configuration.postprocessor, Classes)
    labels = configuration.postprocessor.labels or tuple(map(str, angles))
    stated = tuple(int(digits) for label in labels for digits in re.findall("[0-9]+", label)[:1])
    if len(labels) != len(angles) or sorted(stated) != list(angles):
        raise InputError(f"{expected}, got one of {', '.join(labels[:5])}")
    configuration = replace(configuration, postprocessor=Classes(labels, top=1))
    return Orienter(Stage(model, configuration, per_line=angles == LINE_ANGLES), stated)


def _as_published(configuration: Configuration, angles: tuple[int, ...]) -> Configuration:
    """PaddleOCR's preprocessing for such a model, at any size that it declares."""
    size = next(
        (step.size for step in configuration.steps if isinstance(step, s.ResizeImage)), None
    )
    normalize = s.Normalize.after_scaling(IMAGENET_MEAN, IMAGENET_STD)
    if angles == PAGE_ANGLES:
        size = size or (224, 224)
        shrink = s.ResizeToFit(short=max(size) * 8 // 7)
        return replace(configuration, steps=(shrink, s.CropCenter(size), normalize))
    size = size or (48, 192)
    if size[0] > 48:  # PP-LCNet's take whole images; the older ones take lines, as recognizers do
        return replace(configuration, steps=(s.ResizeImage(size), normalize))
    color = "BGR" if configuration.color == "RGB" else configuration.color
    return replace(configuration, steps=line_steps(size, widest=size[1]), color=color)


def lie_sideways(lines: Sequence[Decoded]) -> bool:
    """Whether most of the text runs up or down. A lone digit is tall too, so length counts."""
    corners = np.array([line["corners"] for line in lines]).reshape(-1, 4, 2) @ (1, 1j)
    sizes = abs(corners[:, [1, 3]] - corners[:, :1]).tolist()
    down = sum(height for width, height in sizes if height >= 2 * TALL * width)
    across = sum(width for width, height in sizes if height < TALL * width)
    return bool(down > across)


def turned(pixels: Array, turns: int) -> Array:
    return np.ascontiguousarray(np.rot90(pixels, turns))


def turned_page(page: Page, turns: int) -> Page:
    def moved(places: Sequence[Decoded]) -> tuple[Decoded, ...]:
        return tuple(turned_back({"lines": list(places)}, page.rgb, -turns % 4)["lines"])

    if (layer := page.layer) is not None:
        rest = None if layer.rest is None else turned(layer.rest, turns)
        layer = replace(layer, samples=moved(layer.samples), rest=rest)
    return replace(page, rgb=turned(page.rgb, turns), lines=moved(page.lines), layer=layer)


def turned_back(decoded: Decoded, upright: Array, turns: int) -> Decoded:
    """What was found on the `upright` image, placed on the one that it was turned from."""
    height, width = upright.shape[:2]
    for _ in range(turns):
        decoded = _clockwise(decoded, height)
        height, width = width, height
    return {**decoded, "angle": (decoded.get("angle", 0) + 90 * turns) % 360}


def _clockwise(found: Any, height: int, key: str = "") -> Any:
    """Moves each place in `found`, whose image is `height` pixels high."""
    if key == "mask":
        return turned(found, -1)
    if key == "point":
        return [round(height - found[1], 2), found[0]]
    if key in ("corners", "outline"):
        return [_clockwise(point, height, "point") for point in found]
    if key == "box":
        left, top, right, bottom = found
        return [round(height - bottom, 2), left, round(height - top, 2), right]
    if isinstance(found, dict):
        return {name: _clockwise(value, height, name) for name, value in found.items()}
    if isinstance(found, list):
        return [_clockwise(value, height) for value in found]
    return found
