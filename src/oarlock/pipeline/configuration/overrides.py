"""Settle on a model's configuration, from its own file and the user's options."""

from __future__ import annotations

import re
from dataclasses import fields, replace
from typing import Any

import numpy as np

from oarlock.errors import InputError, UnsupportedError
from oarlock.model import Model
from oarlock.model.model import summary_of
from oarlock.pipeline.configuration import read_configuration
from oarlock.pipeline.configuration.outputs import task_shown_by
from oarlock.pipeline.configuration.settled import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    SEAL_SIZING,
    UNWARPING,
    Configuration,
    image_input,
    line_steps,
)
from oarlock.pipeline.inputs.labels import dictionary, label_on, listed_labels, object_names
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.postprocessing.anomalies import Anomalies
from oarlock.pipeline.postprocessing.classes import Classes
from oarlock.pipeline.postprocessing.features import Features
from oarlock.pipeline.postprocessing.formula import Formula
from oarlock.pipeline.postprocessing.instances import Instances
from oarlock.pipeline.postprocessing.keypoints import Keypoints
from oarlock.pipeline.postprocessing.layout import Layout
from oarlock.pipeline.postprocessing.mask import Mask
from oarlock.pipeline.postprocessing.matting import Matting
from oarlock.pipeline.postprocessing.objects import Objects, background_first
from oarlock.pipeline.postprocessing.seals import Seals
from oarlock.pipeline.postprocessing.table import Table
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.postprocessing.text_boxes import TextBoxes
from oarlock.pipeline.postprocessing.unwarping import Unwarping
from oarlock.pipeline.preprocessing import sizing
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.preprocessing.centering import Letterbox, PadAround, WarpToWidth
from oarlock.pipeline.preprocessing.formula import FitFormula, FormulaGray
from oarlock.pipeline.preprocessing.resample import Size

TASKS: dict[str, type[Any]] = {
    "classes": Classes,
    "objects": Objects,
    "mask": Mask,
    "text": Text,
    "text-boxes": TextBoxes,
    "layout": Layout,
    "table": Table,
    "formula": Formula,
    "unwarping": Unwarping,
    "seals": Seals,
    "keypoints": Keypoints,
    "instances": Instances,
    "anomalies": Anomalies,
    "features": Features,
    "matting": Matting,
}
# `--size` takes the place of these steps, and becomes the size of the others.
_SIZING_STEPS = (
    *(s.ResizeImage, s.ResizeToFit, s.LimitLongSide, s.ResizePage, s.ResizeLine),
    *(s.PadLine, s.CropCenter, s.PadImage, PadAround),
    *(sizing.ResizeWithin, sizing.LimitShortSide, sizing.ResizeToMultiple),
    *(sizing.PadToAtLeast, sizing.PadToRatio),
)
_CENTERING_STEPS = (Letterbox, WarpToWidth, FitFormula)


def own_task(model: Model) -> str:
    """The task that its file names. With no file, only a few models' outputs leave no doubt."""
    if configuration := read_configuration(summary_of(model).side_files, model.outputs):
        return task_of(configuration.postprocessor)
    shown = task_shown_by(model.outputs)
    return shown if shown in ("table", "objects") else "arrays"


def choose_configuration(model: Model, options: PipelineOptions) -> Configuration:
    if options.task is not None and options.task not in TASKS:
        raise InputError(f"unknown task {options.task!r}; choose one of {', '.join(TASKS)}")
    name = image_input([info.name for info in model.inputs])
    declared = next(info.dims for info in model.inputs if info.name == name)
    if declared is not None and len(declared) != 4:
        raise InputError(f"input {name} has dims {list(declared)}, so it does not take images")
    dims = declared or (-1, -1, -1, -1)
    configuration = read_configuration(summary_of(model).side_files, model.outputs, options.task)
    if configuration is None:
        own = own_task(model)
        if not (options.task or options.given("preprocessing")) and own != "arrays":
            options = replace(options, task=own)
        if options.task == own == "objects":
            configuration = _for_picodet(dims)
        else:
            configuration = _default_configuration(dims, options)
    configuration = replace(configuration, static_graph=_takes_static_geometry(model))
    channels, *size = dims[1:] if configuration.channels_first else (dims[3], dims[1], dims[2])
    if options.bgr is not None:
        configuration = replace(configuration, color="BGR" if options.bgr else "RGB")
    if channels == 1 and FormulaGray() not in configuration.steps:
        configuration = replace(configuration, color="GRAY")
    if options.size:
        if size[0] != size[1] and tuple(size) == options.size[::-1]:
            raise InputError(f"`size=` is height, then width; input {name} has dims {list(dims)}")
        configuration = _with_size(configuration, options.size)
    if summary_of(model).onnx:  # Paddle does not hold a model to its sizes
        configuration = _with_fixed_dims(configuration, dims[0], (size[0], size[1]))
    if options.mean or options.std:
        configuration = _with_statistics(configuration, options.mean, options.std)
    if options.raw:
        return replace(configuration, postprocessor=None, undecodable="")
    return _with_decoder(configuration, model, options)


def _takes_static_geometry(model: Model) -> bool:
    widths = {info.name: (info.dims or (-1,))[-1] for info in model.inputs}
    return "im_info" in widths or widths.get("im_shape") == 3 or widths.get("scale_factor") == 4


def _for_picodet(dims: tuple[int, ...]) -> Configuration:
    """As PaddleOCR and rapid-layout run their layout models."""
    size = (dims[2], dims[3]) if min(dims[2:]) > 0 else (800, 608)
    normalize = s.Normalize.after_scaling(IMAGENET_MEAN, IMAGENET_STD)
    return Configuration((s.ResizeImage(size), normalize), color="BGR")


def _default_configuration(dims: tuple[int, ...], options: PipelineOptions) -> Configuration:
    """For a model with no file of its own. PaddleOCR treats all its pages and lines alike."""
    normalize = s.Normalize.after_scaling(IMAGENET_MEAN, IMAGENET_STD)
    if options.task in ("text-boxes", "seals"):
        resize = SEAL_SIZING if options.task == "seals" else s.ResizePage()
        return Configuration((resize, normalize), color="BGR")
    if options.task == "table":
        side = dims[2] if dims[2] > 0 else 488
        return Configuration(
            (s.ResizeToFit(long=side), normalize, s.PadImage((side, side))), color="BGR"
        )
    if options.task == "layout":
        size = (dims[2], dims[3]) if min(dims[2:]) > 0 else (800, 800)
        return Configuration((s.ResizeImage(size, "cubic"), s.Normalize((0.0,), (255.0,))))
    if options.task == "unwarping":
        return UNWARPING
    if options.task == "formula":
        raise InputError("a formula model needs its inference.yml, which holds its vocabulary")
    if options.task == "text":
        return Configuration(line_steps((dims[2] if dims[2] > 0 else 48, 320)), color="BGR")
    if not options.given("preprocessing"):
        raise InputError(
            "the model has no inference.yml, infer_cfg.yml, deploy.yaml or model.yml that says how "
            "to preprocess images. Give `size=`, `mean=`, `std=` and `bgr=True` as it needs them, "
            "or `task='text-boxes'` or `task='text'` for one of PaddleOCR's. The tasks layout, "
            "table, seals and unwarping also have usual settings."
        )
    channels_first = dims[1] in (1, 3) or dims[3] not in (1, 3)
    height, width = dims[2:] if channels_first else dims[1:3]
    resizes = [s.ResizeImage((height, width))] if min(height, width) > 0 else []
    return Configuration((*resizes, s.Normalize((0.0,), (255.0,))), channels_first=channels_first)


def _with_size(configuration: Configuration, size: Size) -> Configuration:
    if any(isinstance(step, _CENTERING_STEPS) for step in configuration.steps):
        steps = [
            replace(step, size=size) if isinstance(step, _CENTERING_STEPS) else step
            for step in configuration.steps
        ]
        return replace(configuration, steps=tuple(steps))
    with_methods = (s.ResizeImage, s.ResizeToFit, sizing.ResizeWithin)
    resizes = [step for step in configuration.steps if isinstance(step, with_methods)]
    others = [step for step in configuration.steps if not isinstance(step, _SIZING_STEPS)]
    resize = s.ResizeImage(size, resizes[0].method if resizes else "linear")
    return replace(configuration, steps=(resize, *others))


def _with_fixed_dims(configuration: Configuration, batch: int, size: Size) -> Configuration:
    """Pages and lines come in any size, so their steps must bring them to one that is declared."""
    height, width = size

    def fitted(step: s.Transform) -> s.Transform:
        if isinstance(step, s.ResizePage) and max(size) > 0:
            return s.FitInside((height if height > 0 else width, width if width > 0 else height))
        if isinstance(step, s.ResizeLine) and width > 0:
            return s.ResizeLine((height if height > 0 else step.size[0], width), width)
        return s.PadLine(width) if isinstance(step, s.PadLine) and width > 0 else step

    return replace(
        configuration, steps=tuple(map(fitted, configuration.steps)), batch=max(batch, 1)
    )


def _with_statistics(
    configuration: Configuration, mean: tuple[float, ...] | None, std: tuple[float, ...] | None
) -> Configuration:
    """Figures are for levels from 0 to 1, unless one is above 1: then from 0 to 255."""
    if std and not all(std):
        raise InputError("`std=` cannot be 0")
    unit = 1 if max(*(mean or ()), *(std or ()), 0) > 1 else 255
    if unit == 1 and not (mean and std):
        raise InputError("give both `mean=` and `std=` when they are for levels from 0 to 255")
    given = {
        key: tuple(value * unit for value in values)
        for key, values in (("mean", mean), ("std", std))
        if values
    }
    steps = list(configuration.steps)
    if not any(isinstance(step, s.Normalize) for step in steps):
        steps.append(s.Normalize((0.0,), (255.0,)))
    steps = [replace(step, **given) if isinstance(step, s.Normalize) else step for step in steps]
    return replace(configuration, steps=tuple(steps))


def _with_decoder(
    configuration: Configuration, model: Model, options: PipelineOptions
) -> Configuration:
    postprocessor: Any = configuration.postprocessor
    settings = options.given("postprocessing")
    if configuration.undecodable and (options.task or settings):
        raise UnsupportedError(f"cannot decode this model's results: {configuration.undecodable}")
    if (
        options.task
        and postprocessor is not None
        and not isinstance(postprocessor, TASKS[options.task])
    ):
        raise InputError(
            f"expected a model for {options.task}, got one for {task_of(postprocessor)}"
        )
    own_labels = _metadata_labels(model)
    is_classifier = [len(info.dims or ()) for info in model.outputs] == [2]
    if postprocessor is None and (
        options.task
        or options.labels
        or (own_labels and is_classifier and not configuration.undecodable)
    ):
        postprocessor = TASKS[options.task or "classes"]()
    for key in settings:
        if postprocessor is None or key not in [field.name for field in fields(postprocessor)]:
            raise InputError(f"`{key}=` does not apply to {task_of(postprocessor)}")
    if postprocessor is None:
        return configuration
    if lines := options.labels or (getattr(postprocessor, "labels", ()) is None and own_labels):
        settings["labels"] = _fitted_labels(
            lines, postprocessor, model, configuration, bool(options.labels)
        )
    postprocessor = replace(postprocessor, **settings)
    if isinstance(postprocessor, Objects) and task_shown_by(model.outputs) == "objects":
        postprocessor = replace(postprocessor, has_heads=True)
    if isinstance(postprocessor, Unwarping):
        postprocessor = Unwarping(bgr=configuration.color == "BGR")
    if isinstance(postprocessor, Formula) and not postprocessor.vocabulary:
        raise InputError("the model's file holds no vocabulary for formulas")
    if isinstance(postprocessor, Text) and postprocessor.labels is None:
        raise InputError(
            "the recognizer has no dictionary; give the one it was trained with as `labels=` "
            "(for PaddleOCR's Chinese models, ppocr_keys_v1.txt)"
        )
    if reason := _why_boxes_have_no_place(
        postprocessor, configuration, {info.name for info in model.inputs}
    ):
        return replace(configuration, postprocessor=None, undecodable=reason)
    if not isinstance(postprocessor, Classes | Text | Features | Formula | Unwarping) and any(
        isinstance(step, s.CropCenter) for step in configuration.steps
    ):
        raise UnsupportedError(f"cannot map {task_of(postprocessor)} back onto a cropped image")
    return replace(configuration, postprocessor=postprocessor)


def _why_boxes_have_no_place(
    postprocessor: object, configuration: Configuration, inputs: set[str]
) -> str:
    """A detector must give fractions, or be told enough to give pixels of the image."""
    if not isinstance(postprocessor, Objects | Layout | Instances) or "scale_factor" in inputs:
        return ""
    if isinstance(postprocessor, Objects) and postprocessor.has_heads:
        return ""
    if "im_info" in inputs and any(isinstance(step, s.ResizeImage) for step in configuration.steps):
        return "its input im_info holds one scale, so boxes cannot be placed on a stretched image"
    is_told = inputs & {"im_size", "im_info"}
    if (
        is_told
        or isinstance(postprocessor, Instances)
        or getattr(postprocessor, "normalized", False)
    ):
        return ""
    return "it has no input scale_factor, so the units of its boxes are unknown"


def _metadata_labels(model: Model) -> tuple[str, ...]:
    """RapidOCR and its kin keep a label file in the ONNX model."""
    onnx = summary_of(model).onnx
    text = onnx.metadata.get("character", "") if onnx else ""
    lines = tuple(re.split(r"\r\n|\r|\n", text.rstrip("\r\n")))
    return lines if any(map(label_on, lines)) else ()


def _fitted_labels(
    lines: tuple[str, ...],
    postprocessor: object,
    model: Model,
    configuration: Configuration,
    are_typed: bool,
) -> tuple[str, ...]:
    if isinstance(postprocessor, Mask | Objects | Layout | Instances):
        names = object_names(lines, postprocessor.labels)
        if isinstance(postprocessor, Objects) and postprocessor.has_background:
            return background_first(names, len(postprocessor.labels or ()))
        return names
    if not isinstance(postprocessor, Text):
        return listed_labels(lines)

    def count_classes() -> int:
        if (dims := model.outputs[0].dims) and dims[-1] > 0:
            return dims[-1]
        blank = configuration.preprocess(np.zeros((48, 48, 3), np.uint8))
        return int(
            model.run(configuration.feed(blank, [info.name for info in model.inputs]))[0].shape[-1]
        )

    return dictionary(lines, count_classes, are_typed)


def task_of(postprocessor: object) -> str:
    return next((name for name, kind in TASKS.items() if type(postprocessor) is kind), "arrays")
