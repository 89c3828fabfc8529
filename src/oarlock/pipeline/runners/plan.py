"""From models and options to a job, refusing combinations that make no sense."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from oarlock.core.types import FLOAT32
from oarlock.errors import InputError, OarlockError, UnsupportedError
from oarlock.model import Model
from oarlock.model.model import summary_of
from oarlock.pipeline.configuration.overrides import choose_configuration, own_task, task_of
from oarlock.pipeline.inputs.images import Decoding, decode_image
from oarlock.pipeline.inputs.sources import Sample, read_arrays
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.outputs.fonts import check_font
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.postprocessing.text_boxes import TextBoxes
from oarlock.pipeline.preprocessing.steps import FitInside, ResizeImage, ResizePage
from oarlock.pipeline.runners.job import Job
from oarlock.pipeline.runners.models import JobModels, reads_by_generating
from oarlock.pipeline.runners.structure_plan import STRUCTURE_STAGES
from oarlock.pipeline.runners.vision_language_plan import (
    generating_stage,
    generating_task,
    refuse_other_models,
)
from oarlock.pipeline.tasks.ocr.detection import LineDetector, OnePass
from oarlock.pipeline.tasks.ocr.font_check import FontCheck
from oarlock.pipeline.tasks.ocr.order import Order
from oarlock.pipeline.tasks.ocr.reader import ReadText
from oarlock.pipeline.tasks.ocr.recognition import LineRecognizer
from oarlock.pipeline.tasks.orientation import (
    LINE_ANGLES,
    PAGE_ANGLES,
    choose_orienter,
    count_classes,
)
from oarlock.pipeline.tasks.simple import (
    DetectLines,
    OneModel,
    RecognizeLine,
    Task,
    UprightFirst,
)
from oarlock.pipeline.tasks.stages import Stage
from oarlock.pipeline.tasks.structure.reader import ReadBlocks, ReadTable

_AS_PADDLEOCR_KEEPS = ResizePage(side=64, limit="min", longest=4000)
_PADDLEOCR_THRESHOLDS: dict[str, Any] = {
    "pixel_threshold": 0.3,
    "threshold": 0.6,
    "unclip_ratio": 1.5,
}
# Looser lines are read as well or better, and are shorter at the recognizer's height.
_UNCLIP_FOR_READING = 1.8
_OCR_TASKS = ("text-boxes", "text", "seals", "formula", "table")
_FOR_IMAGES = "arrays go to the model as they are; the options given are for images"


def plan_job(models: JobModels, options: PipelineOptions, has_images: bool = True) -> Job:
    if options.outputs:
        if models.then or models.aids or options.task or options.given("postprocessing"):
            raise InputError(
                "`outputs=` gives arrays, so it does not go with `*then`, `page_orientation=`, "
                "`task=`, `labels=` or `threshold=`"
            )
        options = replace(options, raw=True)
    if not has_images and (options.keep_size or options.pages or options.given("input")):
        raise InputError(_FOR_IMAGES)
    if any(map(reads_by_generating, models.all[1:])):
        raise InputError("PaddleOCR-VL goes first, as the model to run or as `models=`")
    is_generating = has_images and reads_by_generating(models.first)
    if options.max_new_tokens and not is_generating:
        raise InputError("`max_new_tokens=` is for PaddleOCR-VL on images")
    job = _plan_generating(models, options) if is_generating else _plan(models, options, has_images)
    if options.font:
        check_font(options.font)
    if (classifier := models.aids.get("page_orientation")) is None:
        return job
    if job.task is None:
        raise InputError("`page_orientation=` needs decoded results, but this run gives arrays")
    with _blaming("`page_orientation=`"):
        orienter = choose_orienter(classifier, PAGE_ANGLES)
    aids = job.aids | {"page_orientation": orienter.stage}
    return replace(job, aids=aids, task=UprightFirst(orienter, job.task))


def _plan(models: JobModels, options: PipelineOptions, has_images: bool) -> Job:
    stages, task = _plan_task(models, options, has_images)
    aids = _plan_structure(models, task)
    lines = task.reader if isinstance(task, ReadTable) else task
    rereader = lines.recognizer.rereader if isinstance(lines, ReadText) else None
    if isinstance(task, ReadText) and (aids or options.blocks):
        options = replace(options, blocks=True)
        reader = replace(task, words=options.words or "tables" in aids)
        task = ReadBlocks(reader, options.words, **aids)
    for_ocr = any(_task_of_stage(stage) in _OCR_TASKS for stage in stages)
    decoding = Decoding(
        dpi=options.dpi,
        pages=options.page_ranges,
        for_ocr=for_ocr,
        text_layer=options.text_layer,
        words=options.words or "tables" in aids or isinstance(task, ReadTable),
    )
    if options.draw_text and len(stages) == 1:
        raise InputError("`draw_text=True` is for OCR, so it needs a recognizer after `*then`")
    if options.draw and (kind := _task_of_stage(stages[0])) in ("arrays", "classes", "text"):
        raise InputError(f"`draw=True` paints boxes, masks and the like, but this run gives {kind}")
    return Job(stages, aids, task, options, decoding, rereader)


def _plan_generating(models: JobModels, options: PipelineOptions) -> Job:
    refuse_other_models(models)
    stage, aids = generating_stage(models.first, options), {}
    if "layout" in models.aids:
        with _blaming("`layout=`"):
            aids["layout"] = STRUCTURE_STAGES["layout"](models.aids["layout"])
        options = replace(options, blocks=True)
    elif options.draw:
        raise InputError("`draw=True` paints the regions that `layout=` finds, so give that too")
    decoding = Decoding(dpi=options.dpi, pages=options.page_ranges, for_ocr=True)
    return Job(
        (stage,), aids, generating_task(stage, aids.get("layout"), options), options, decoding
    )


def _plan_task(
    models: JobModels, options: PipelineOptions, has_images: bool
) -> tuple[tuple[Stage, ...], Task | None]:
    if models.then:
        is_table = (options.task or own_task(models.first)) == "table"
        return (_plan_table if is_table else _plan_ocr)([models.first, *models.then], options)
    if options.columns or options.rows:
        option = "`columns=True`" if options.columns else "`rows=True`"
        raise InputError(f"{option} orders lines of text, so it needs a recognizer after `*then`")
    for name in (*options.given("ocr"), *models.aids.keys() - {"page_orientation"}):
        raise InputError(f"`{name}=` is for OCR, so it needs a recognizer after `*then`")
    stage = plan_stage(models.first, options, has_images)
    stage = _as_paddleocr(stage, options) if options.keep_size else stage
    return (stage,), _task_of_one(stage, options)


def _plan_structure(models: JobModels, task: Task | None) -> dict[str, Stage]:
    if "formulas" in models.aids and "layout" not in models.aids:
        raise InputError("`formulas=` reads the formulas that `layout=` finds, so give that too")
    stages = {}
    for name, plan in STRUCTURE_STAGES.items():
        if name in models.aids:
            if not isinstance(task, ReadText):
                raise InputError(f"`{name}=` is for pages, but this run takes each for one table")
            with _blaming(f"`{name}=`"):
                stages[name] = plan(models.aids[name])
    return stages


def _task_of_one(stage: Stage, options: PipelineOptions) -> Task | None:
    task = _task_of_stage(stage)
    if task == "text-boxes":
        return DetectLines(_line_detector(stage, options))
    if task == "text":
        return RecognizeLine(LineRecognizer(stage, as_paddleocr=True))
    return None if task == "arrays" else OneModel(stage)


def _line_detector(stage: Stage, options: PipelineOptions) -> LineDetector | OnePass:
    configuration = stage.configuration
    assert configuration is not None
    if options.keep_size or options.size or type(configuration.postprocessor) is not TextBoxes:
        return OnePass(stage)
    # A file that names one size is for a model that was trained on that size, or fixed to it.
    sizes = [step.size for step in configuration.steps if isinstance(step, FitInside | ResizeImage)]
    return LineDetector(stage, configuration.postprocessor, sizes[0] if sizes else None)


def plan_stage(model: Model, options: PipelineOptions, has_images: bool) -> Stage:
    if has_images and reads_by_generating(model):
        return generating_stage(model, options)
    if has_images:
        return Stage(model, choose_configuration(model, options))
    if options.task or options.given("preprocessing", "postprocessing"):
        raise InputError(_FOR_IMAGES)
    return Stage(model, None)


def _plan_table(
    models: Sequence[Model], options: PipelineOptions
) -> tuple[tuple[Stage, ...], ReadTable]:
    """The labels and the thresholds are for reading, and every other choice is the table's."""
    readers = sorted(models[1:], key=lambda model: len(model.outputs[0].dims or ()) != 4)
    if len(readers) < 2:
        raise InputError("a table's text needs a detector and a recognizer, each after `*then`")
    reading = replace(options.without("preprocessing"), task=None, rows=not options.columns)
    stages, reader = _plan_ocr(readers, reading)
    structure = replace(options.without("postprocessing"), task="table")
    table = plan_stage(models[0], structure, has_images=True)
    return (table, *stages), ReadTable(
        table, replace(reader, words=True), options.words, options.blocks
    )


def _plan_ocr(
    models: Sequence[Model], options: PipelineOptions
) -> tuple[tuple[Stage, ...], ReadText]:
    """The labels are the recognizer's, and every other choice is the detector's."""
    if options.raw or options.task not in (None, "text-boxes", "seals"):
        raise InputError(
            "`*then` gives text, so it does not go with `raw=True`, `task=` or a .npz file"
        )
    finding = replace(options, task=options.task or "text-boxes", labels=None)
    detector = Stage(models[0], choose_configuration(models[0], finding))
    if (dims := models[0].outputs[0].dims) is not None and len(dims) != 4:
        raise InputError(
            f"`*then` follows a text detector, which gives a map, but this model gives {list(dims)}"
        )
    if options.keep_size:
        detector = _as_paddleocr(detector, finding)
    classifiers = [model for model in models[1:] if count_classes(model) is not None]
    others = [model for model in models[1:] if count_classes(model) is None]
    with _blaming("`*then`"):
        if any(count_classes(model) == len(PAGE_ANGLES) for model in classifiers):
            raise InputError("a classifier of four angles goes after `page_orientation=`")
        if len(others) != 1 or len(classifiers) > 1:
            raise InputError(
                "expected one recognizer and at most one line classifier, "
                f"got {len(others)} and {len(classifiers)}"
            )
        orienter = choose_orienter(classifiers[0], LINE_ANGLES) if classifiers else None
        reading = choose_configuration(
            others[0], PipelineOptions(task="text", labels=options.labels)
        )
    last = _with_fused_head(Stage(others[0], reading, per_line=True), options)
    rereader = None
    if options.fast:
        rereader, last = last, replace(last, precision="int8")
        detector = replace(detector, precision="int8")
    stages = (detector, orienter.stage, last) if orienter else (detector, last)
    order: Order = "columns" if options.columns else "rows" if options.rows else "auto"
    recognizer = LineRecognizer(last, options.keep_size, rereader)
    if options.words and _task_of_stage(detector) == "seals":
        raise UnsupportedError("`words=True` is not implemented for the curved lines of seals")
    detect, least = _line_detector(detector, options), options.min_score or 0
    fonts, loosening = FontCheck(recognizer), _loosening(detector, options)
    return stages, ReadText(
        detect, orienter, recognizer, fonts, order, options.words, least, loosening
    )


def _loosening(detector: Stage, options: PipelineOptions) -> float:
    """A long line's box is 1 + `unclip_ratio` times as high as its core."""
    boxes = detector.configuration and detector.configuration.postprocessor
    if type(boxes) is not TextBoxes or options.keep_size or options.unclip_ratio is not None:
        return 1
    return 1 if boxes.dilate else max((1 + _UNCLIP_FOR_READING) / (1 + boxes.unclip_ratio), 1)


def _with_fused_head(stage: Stage, options: PipelineOptions) -> Stage:
    """The native engine can find a recognizer's best path without storing its probabilities."""
    configuration, scores = stage.configuration, summary_of(stage.model).output_types[0]
    assert configuration is not None and isinstance(configuration.postprocessor, Text)
    if options.engine != "native" or scores.dtype != FLOAT32 or len(scores.dims or ()) != 3:
        return stage
    if scores.is_list or scores.shape[0] not in (None, configuration.batch):
        return stage
    text = replace(configuration.postprocessor, fused_classes=scores.shape[2] or None)
    return replace(stage, configuration=replace(configuration, postprocessor=text))


def _as_paddleocr(stage: Stage, options: PipelineOptions) -> Stage:
    """With the sizes and the thresholds of `PaddleOCR()`, whatever the model's file says."""
    if stage.configuration is None or not any(
        isinstance(s, ResizePage) for s in stage.configuration.steps
    ):
        raise InputError(
            "`keep_size=True` is for a text detector that takes any size, and not for `size=`"
        )
    steps = [
        _AS_PADDLEOCR_KEEPS if isinstance(s, ResizePage) else s for s in stage.configuration.steps
    ]
    postprocessor = stage.configuration.postprocessor
    if type(postprocessor) is TextBoxes:
        postprocessor = replace(
            postprocessor, **_PADDLEOCR_THRESHOLDS | options.given("postprocessing")
        )
    return replace(
        stage,
        configuration=replace(stage.configuration, steps=tuple(steps), postprocessor=postprocessor),
    )


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    try:
        yield
    except OarlockError as error:
        raise type(error)(f"{option}: {error}") from None


def read_inputs(stage: Stage, sample: Sample) -> dict[str, Any]:
    """What the stage's model is given for a sample."""
    if (stage.configuration or stage.processor) and sample.is_image:
        return stage.feed(decode_image(sample.read()[0]))
    return read_arrays(sample, sample.read(), stage.input_names)


def _task_of_stage(stage: Stage) -> str:
    return task_of(stage.configuration and stage.configuration.postprocessor)


def image_kind(stage: Stage) -> str | None:
    """The key of the image that its results may hold, besides a drawing."""
    task = _task_of_stage(stage)
    if task in ("mask", "objects", "instances", "anomalies", "matting"):
        return "mask"
    return "picture" if task == "unwarping" else None
