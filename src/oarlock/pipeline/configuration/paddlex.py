"""The `PreProcess` section that PaddleClas and PaddleOCR write for PaddleX."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import cast

from oarlock.errors import UnsupportedError
from oarlock.pipeline.configuration.fields import Fields, StepReaders, read_step
from oarlock.pipeline.configuration.postprocess import read_decoder
from oarlock.pipeline.configuration.settled import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    SEAL_SIZING,
    Color,
    Configuration,
    line_steps,
)
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.preprocessing.formula import FitFormula, FormulaGray

_MAKE_CHANNELS_FIRST = (
    *("ToCHWImage", "RecResizeImg", "ClsResizeImg"),
    *("LatexImageFormat", "UniMERNetImageFormat"),
)


def read(root: Fields) -> Configuration:
    post = root.section("PostProcess")
    entries = root.section("PreProcess").sections("transform_ops")
    listed = [entry.section(name) for entry in entries for name in entry.names()]
    readers = dict(_STEPS)
    if post.text("box_type", "quad") == "poly":
        readers["DetResizeForTest"] = partial(_resize_page, usual=SEAL_SIZING)
    if "NormalizeFeatures" in post.names():
        # PaddleX overrules the file, and vectors must compare with those that it has indexed.
        readers["ResizeImage"] = partial(_resize, method="linear")
    steps: list[s.Transform] = []
    color, channels_first = "RGB", False
    for fields in listed:
        channels_first |= fields.name in _MAKE_CHANNELS_FIRST
        if fields.name == "DecodeImage":
            color = _color(fields)
            channels_first |= fields.flag("channel_first", False)
            fields.refuse_unread()
        elif not _is_for_training(fields.name):
            steps += read_step(fields, readers)
    configuration = Configuration(tuple(steps), None, cast(Color, color), channels_first)
    try:
        return replace(configuration, postprocessor=read_decoder(root, listed))
    except UnsupportedError as error:
        return replace(configuration, undecodable=str(error))


def _is_for_training(step: str) -> bool:
    """These work on the ground truth, and leave the image alone."""
    return step == "KeepKeys" or step.endswith(("LabelEncode", "BoxEncode"))


def _color(fields: Fields) -> str:
    if fields.has("to_rgb"):
        return "RGB" if fields.flag("to_rgb") else "BGR"
    return fields.choice("img_mode", "RGB", "BGR", "GRAY")


def _resize(fields: Fields, method: str | None = None) -> list[s.Transform]:
    fields.skip("return_numpy")  # only says which library holds the pixels
    library = "pillow" if fields.choice("backend", "cv2", "pil") == "pil" else ""
    named = fields.method("interpolation", library)
    method = method or named
    if fields.has("resize_short"):
        return [s.ResizeToFit(short=fields.count("resize_short"), method=method)]
    return [s.ResizeImage(fields.width_height("size"), method)]


def _normalize(fields: Fields) -> list[s.Transform]:
    fields.choice("channel_num", "3")
    fields.choice("order", "hwc", "chw")  # only says where the channels are at this point
    mean, std = fields.numbers("mean", IMAGENET_MEAN), fields.numbers("std", IMAGENET_STD)
    return [s.Normalize.after_scaling(mean, std, fields.number("scale", 1 / 255))]


def _resize_page(fields: Fields, usual: s.ResizePage) -> list[s.Transform]:
    if fields.has("image_shape"):
        if fields.flag("keep_ratio", False):
            raise fields.unsupported("keep_ratio")
        return [s.ResizeImage(fields.height_width("image_shape"))]
    if fields.has("limit_side_len"):
        limit = fields.choice("limit_type", "min", "max", "resize_long")
        return [s.ResizePage(fields.count("limit_side_len"), limit)]
    # PaddleX takes `resize_long` as a limit: on a page's long side, or a seal's short one.
    limit = fields.choice("limit_type", usual.limit, "max", "min", "resize_long")
    return [s.ResizePage(fields.count("resize_long", usual.side), limit)]


def _resize_line(fields: Fields) -> list[s.Transform]:
    fields.skip("eval_mode", "infer_mode", "character_dict_path")
    if not fields.flag("padding", True):
        raise fields.unsupported("padding")
    _, height, width = fields.counts("image_shape", 3)
    if fields.name == "ClsResizeImg":
        return [*line_steps((height, width), widest=width)]
    return [*line_steps((height, width))]


def _resize_table(fields: Fields) -> list[s.Transform]:
    fields.skip("resize_bboxes", "infer_mode")  # they are about the ground truth
    return [s.ResizeToFit(long=fields.count("max_len"))]


_FORMULA_LEVELS = s.Normalize.after_scaling((0.7931,), (0.1738,))
_STEPS: StepReaders = {
    "ResizeImage": _resize,
    "CropImage": lambda fields: [s.CropCenter(fields.width_height("size"))],
    "NormalizeImage": _normalize,
    "ToCHWImage": lambda fields: [],
    "DetResizeForTest": partial(_resize_page, usual=s.ResizePage()),
    "RecResizeImg": _resize_line,
    "ClsResizeImg": _resize_line,
    "ResizeTableImage": _resize_table,
    "PaddingTableImage": lambda fields: [s.PadImage(fields.height_width("size"))],
    "UniMERNetImgDecode": lambda fields: [FitFormula(fields.height_width("input_size"))],
    "UniMERNetTestTransform": lambda fields: [_FORMULA_LEVELS, FormulaGray()],
    "LatexImageFormat": lambda fields: [s.PadToMultiple(16, fill=(1,))],
    "UniMERNetImageFormat": lambda fields: [s.PadToMultiple(32, fill=(1,))],
}
