"""From models and options to a job, refusing combinations that make no sense."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from oarlock.errors import InputError, OarlockError
from oarlock.model import Model
from oarlock.pipeline.chains import (
    Chain,
    DetectLines,
    OneModel,
    ReadTable,
    RecognizeLine,
    UprightFirst,
)
from oarlock.pipeline.choices import DECODER_OPTIONS, Choices, choose_recipe, own_task, task_of
from oarlock.pipeline.decode.text_boxes import TextBoxes
from oarlock.pipeline.job import Job
from oarlock.pipeline.ocr.detection import LineDetector, OnePass
from oarlock.pipeline.ocr.order import Order
from oarlock.pipeline.ocr.reader import ReadText
from oarlock.pipeline.ocr.recognition import LineRecognizer
from oarlock.pipeline.orientation import LINE_ANGLES, PAGE_ANGLES, choose_orienter, count_classes
from oarlock.pipeline.pictures import decode_picture
from oarlock.pipeline.prepare.steps import FitInside, Resize, ResizePage
from oarlock.pipeline.settings import Settings
from oarlock.pipeline.sources import Sample, read_arrays
from oarlock.pipeline.stages import Stage

_AS_PADDLEOCR_KEEPS = ResizePage(side=64, limit="min", longest=4000)
_PADDLEOCR_THRESHOLDS = {"pixel_threshold": 0.3, "threshold": 0.6, "unclip_ratio": 1.5}
_OCR_TASKS = ("text-boxes", "text", "seals", "formula", "table")
_FOR_PICTURES = "arrays go to the model as they are; the options given are for pictures"


def plan_job(
    models: Sequence[Model], page_model: Model | None, settings: Settings, has_pictures: bool = True
) -> Job:
    """`models` are the first and those of --then."""
    if settings.outputs:
        choices = settings.choices
        decodes = choices.task or any(getattr(choices, k) is not None for k in DECODER_OPTIONS)
        if len(models) > 1 or page_model or decodes:
            raise InputError(
                "--outputs gives arrays, so it does not go with --then, --page-orientation, "
                "--task, --labels or --threshold"
            )
        settings = replace(settings, choices=replace(choices, raw=True))
    if not has_pictures and (settings.keep_size or settings.pages or settings.dpi):
        raise InputError(_FOR_PICTURES)
    chain: Chain | None
    if len(models) > 1 and (settings.choices.task or own_task(models[0])) == "table":
        stages, chain = _plan_table(models, settings)
    elif len(models) > 1:
        stages, chain = _plan_reading(models, settings)
    elif settings.columns or settings.rows:
        option = "--columns" if settings.columns else "--rows"
        raise InputError(f"{option} orders lines of text, so it needs a recogniser after --then")
    else:
        stage = plan_stage(models[0], settings.choices, has_pictures)
        stages = (_as_paddleocr(stage, settings.choices) if settings.keep_size else stage,)
        chain = _chain_of_one(stages[0], settings)
    settings = replace(settings, for_ocr=any(_task_of_stage(each) in _OCR_TASKS for each in stages))
    if settings.draw and (task := _task_of_stage(stages[0])) in ("arrays", "classes", "text"):
        raise InputError(f"--draw paints boxes, masks and the like, but this run gives {task}")
    if page_model is None:
        return Job(stages, None, chain, settings)
    if chain is None:
        raise InputError("--page-orientation needs decoded results, but this run gives arrays")
    with _blaming("--page-orientation"):
        orienter = choose_orienter(page_model, PAGE_ANGLES)
    return Job(stages, orienter.stage, UprightFirst(orienter, chain), settings)


def _chain_of_one(stage: Stage, settings: Settings) -> Chain | None:
    task = _task_of_stage(stage)
    if task == "text-boxes":
        return DetectLines(_line_detector(stage, settings))
    if task == "text":
        return RecognizeLine(LineRecognizer(stage, greedy=True))
    return None if task == "arrays" else OneModel(stage)


def _line_detector(stage: Stage, settings: Settings) -> LineDetector | OnePass:
    recipe = stage.recipe
    assert recipe is not None
    if settings.keep_size or settings.choices.size or type(recipe.decoder) is not TextBoxes:
        return OnePass(stage)
    # A file that names one size is for a model that was trained on that size, or fixed to it.
    sizes = [step.size for step in recipe.steps if isinstance(step, FitInside | Resize)]
    return LineDetector(stage, recipe.decoder, sizes[0] if sizes else None)


def plan_stage(model: Model, choices: Choices, has_pictures: bool) -> Stage:
    if has_pictures:
        return Stage(model, choose_recipe(model, choices))
    if replace(choices, raw=False) != Choices():
        raise InputError(_FOR_PICTURES)
    return Stage(model, None)


def _plan_table(models: Sequence[Model], settings: Settings) -> tuple[tuple[Stage, ...], ReadTable]:
    """The labels and the thresholds are for reading, and every other choice is the table's."""
    choices = settings.choices
    readers = sorted(models[1:], key=lambda model: len(model.outputs[0].dims or ()) != 4)
    if len(readers) < 2:
        raise InputError("a table's text needs a detector and a recogniser, each after --then")
    reading = Choices(raw=choices.raw, **{key: getattr(choices, key) for key in DECODER_OPTIONS})
    in_rows = replace(settings, choices=reading, rows=not settings.columns)
    stages, reader = _plan_reading(readers, in_rows)
    unset: dict[str, Any] = dict.fromkeys(DECODER_OPTIONS)
    structure = replace(choices, task="table", **unset)
    table = plan_stage(models[0], structure, has_pictures=True)
    return (table, *stages), ReadTable(table, reader)


def _plan_reading(
    models: Sequence[Model], settings: Settings
) -> tuple[tuple[Stage, ...], ReadText]:
    """The labels are the recogniser's, and every other choice is the detector's."""
    choices = settings.choices
    if choices.raw or choices.task not in (None, "text-boxes", "seals"):
        raise InputError("--then gives text, so it does not go with --raw, --task or a .npz file")
    finding = replace(choices, task=choices.task or "text-boxes", labels=None)
    detector = Stage(models[0], choose_recipe(models[0], finding))
    if (dims := models[0].outputs[0].dims) is not None and len(dims) != 4:
        raise InputError(
            f"--then follows a text detector, which gives a map, but this model gives {list(dims)}"
        )
    if settings.keep_size:
        detector = _as_paddleocr(detector, choices)
    classifiers = [model for model in models[1:] if count_classes(model) is not None]
    others = [model for model in models[1:] if count_classes(model) is None]
    with _blaming("--then"):
        if any(count_classes(model) == len(PAGE_ANGLES) for model in classifiers):
            raise InputError("a classifier of four angles goes after --page-orientation")
        if len(others) != 1 or len(classifiers) > 1:
            raise InputError(
                "expected one recogniser and at most one line classifier, "
                f"got {len(others)} and {len(classifiers)}"
            )
        orienter = choose_orienter(classifiers[0], LINE_ANGLES) if classifiers else None
        reading = choose_recipe(others[0], Choices(task="text", labels=choices.labels))
    recogniser = Stage(others[0], reading, per_line=True)
    stages = (detector, orienter.stage, recogniser) if orienter else (detector, recogniser)
    order: Order = "columns" if settings.columns else "rows" if settings.rows else "auto"
    recognizer = LineRecognizer(recogniser, greedy=settings.keep_size)
    return stages, ReadText(_line_detector(detector, settings), orienter, recognizer, order)


def _as_paddleocr(stage: Stage, choices: Choices) -> Stage:
    """With the sizes and the thresholds of `PaddleOCR()`, whatever the model's file says."""
    if stage.recipe is None or not any(isinstance(s, ResizePage) for s in stage.recipe.steps):
        raise InputError(
            "--keep-size is for a text detector that takes any size, and does not go with --size"
        )
    steps = [_AS_PADDLEOCR_KEEPS if isinstance(s, ResizePage) else s for s in stage.recipe.steps]
    decoder = stage.recipe.decoder
    if type(decoder) is TextBoxes:
        usual: dict[str, Any] = {
            k: v for k, v in _PADDLEOCR_THRESHOLDS.items() if getattr(choices, k) is None
        }
        decoder = replace(decoder, **usual)
    return replace(stage, recipe=replace(stage.recipe, steps=tuple(steps), decoder=decoder))


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    try:
        yield
    except OarlockError as error:
        raise type(error)(f"{option}: {error}") from None


def read_inputs(stage: Stage, sample: Sample) -> dict[str, Any]:
    """What the stage's model is given for a sample."""
    if stage.recipe and sample.is_picture:
        frame = stage.recipe.prepare(decode_picture(sample.read()[0]))
        return stage.recipe.feed(frame, stage.input_names)
    return read_arrays(sample, sample.read(), stage.input_names)


def _task_of_stage(stage: Stage) -> str:
    return task_of(stage.recipe and stage.recipe.decoder)


def picture_kind(stage: Stage) -> str | None:
    """The key of the picture that its results may hold, besides a drawing."""
    task = _task_of_stage(stage)
    if task in ("mask", "objects", "instances", "anomalies", "matting"):
        return "mask"
    return "picture" if task == "unwarping" else None
