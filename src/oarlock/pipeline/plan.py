"""From models and options to a job, refusing combinations that make no sense."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from oarlock.errors import InputError, OarlockError
from oarlock.model import Model
from oarlock.pipeline.choices import Choices, choose_recipe
from oarlock.pipeline.decode.mask import Mask
from oarlock.pipeline.decode.objects import Objects
from oarlock.pipeline.decode.text_boxes import TextBoxes
from oarlock.pipeline.job import Stage
from oarlock.pipeline.pictures import decode_picture
from oarlock.pipeline.sources import Sample, read_arrays


def plan_stages(
    model: Model, recogniser: Model | None, choices: Choices, has_pictures: bool
) -> tuple[Stage, ...]:
    if recogniser is not None:
        return _chain(model, recogniser, choices)
    if has_pictures:
        return (Stage(model, choose_recipe(model, choices)),)
    if replace(choices, raw=False) != Choices():
        raise InputError("arrays go to the model as they are; the options given are for pictures")
    return (Stage(model, None),)


def _chain(detector: Model, recogniser: Model, choices: Choices) -> tuple[Stage, ...]:
    """The labels are the recogniser's, and every other choice is the detector's."""
    if choices.raw or choices.task not in (None, "text-boxes"):
        raise InputError("--then gives text, so it does not go with --raw, --task or a .npz file")
    finding = choose_recipe(detector, replace(choices, task="text-boxes", labels=None))
    try:
        reading = choose_recipe(recogniser, Choices(task="text", labels=choices.labels))
    except OarlockError as error:
        raise type(error)(f"--then: {error}") from None
    return Stage(detector, finding), Stage(recogniser, reading)


def read_inputs(stage: Stage, sample: Sample) -> dict[str, Any]:
    """What the stage's model is given for a sample."""
    names = [info.name for info in stage.model.inputs]
    if stage.recipe and sample.is_picture:
        return stage.recipe.feed(stage.recipe.prepare(decode_picture(sample.read()[0])), names)
    return read_arrays(sample, sample.read(), names)


def can_draw(stage: Stage) -> bool:
    return stage.recipe is not None and isinstance(stage.recipe.decoder, Mask | Objects | TextBoxes)


def can_mask(stage: Stage) -> bool:
    return stage.recipe is not None and isinstance(stage.recipe.decoder, Mask | Objects)
