"""The `PreProcess` and `PostProcess` sections that PaddleClas and PaddleOCR write for PaddleX."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from oarlock.errors import UnsupportedError
from oarlock.pipeline import steps as s
from oarlock.pipeline.config.fields import Fields, PreparationReaders, read_step
from oarlock.pipeline.decode import Decoder
from oarlock.pipeline.decode.classes import Classes
from oarlock.pipeline.decode.text import Text
from oarlock.pipeline.decode.text_boxes import TextBoxes
from oarlock.pipeline.recipe import IMAGENET_MEAN, IMAGENET_STD, Colour, Recipe, line_steps

_MAKE_CHANNELS_FIRST = ("ToCHWImage", "RecResizeImg", "ClsResizeImg")


def read(root: Fields) -> Recipe:
    steps: list[s.Preparation] = []
    colour, channels_first = "RGB", False
    for entry in root.section("PreProcess").sections("transform_ops"):
        for fields in map(entry.section, entry.names()):
            channels_first |= fields.name in _MAKE_CHANNELS_FIRST
            if fields.name == "DecodeImage":
                colour = _colour(fields)
                channels_first |= fields.flag("channel_first", False)
                fields.refuse_unread()
            elif not _is_for_training(fields.name):
                steps += read_step(fields, _STEPS)
    recipe = Recipe(tuple(steps), None, cast(Colour, colour), channels_first)
    try:
        return replace(recipe, decoder=_decoder(root.section("PostProcess")))
    except UnsupportedError as error:
        return replace(recipe, undecodable=str(error))


def _is_for_training(step: str) -> bool:
    """These work on the ground truth, and leave the picture alone."""
    return step == "KeepKeys" or step.endswith(("LabelEncode", "BoxEncode"))


def _colour(fields: Fields) -> str:
    if fields.has("to_rgb"):
        return "RGB" if fields.flag("to_rgb") else "BGR"
    return fields.choice("img_mode", "RGB", "BGR", "GRAY")


def _resize(fields: Fields) -> list[s.Preparation]:
    library = "pillow" if fields.choice("backend", "cv2", "pil") == "pil" else ""
    method = fields.method("interpolation", library)
    if fields.has("resize_short"):
        return [s.ResizeToFit(short=fields.count("resize_short"), method=method)]
    return [s.Resize(fields.width_height("size"), method)]


def _normalize(fields: Fields) -> list[s.Preparation]:
    fields.choice("channel_num", "3")
    fields.choice("order", "hwc", "chw")  # only says where the channels are at this point
    mean, std = fields.numbers("mean", IMAGENET_MEAN), fields.numbers("std", IMAGENET_STD)
    return [s.Normalize.after_scaling(mean, std, fields.number("scale", 1 / 255))]


def _resize_page(fields: Fields) -> list[s.Preparation]:
    if fields.has("image_shape"):
        if fields.flag("keep_ratio", False):
            raise fields.unsupported("keep_ratio")
        return [s.Resize(fields.height_width("image_shape"))]
    if fields.has("limit_side_len"):
        limit = fields.choice("limit_type", "min", "max", "resize_long")
        return [s.ResizePage(fields.count("limit_side_len"), limit)]
    # PaddleX takes `resize_long` as a limit, and leaves smaller pictures as they are.
    limit = fields.choice("limit_type", "max", "min", "resize_long")
    return [s.ResizePage(fields.count("resize_long", 960), limit)]


def _resize_line(fields: Fields) -> list[s.Preparation]:
    fields.skip("eval_mode", "infer_mode", "character_dict_path")
    if not fields.flag("padding", True):
        raise fields.unsupported("padding")
    _, height, width = fields.counts("image_shape", 3)
    if fields.name == "ClsResizeImg":
        return [*line_steps((height, width), widest=width)]
    return [*line_steps((height, width))]


_STEPS: PreparationReaders = {
    "ResizeImage": _resize,
    "CropImage": lambda fields: [s.CropCentre(fields.width_height("size"))],
    "NormalizeImage": _normalize,
    "ToCHWImage": lambda fields: [],
    "DetResizeForTest": _resize_page,
    "RecResizeImg": _resize_line,
    "ClsResizeImg": _resize_line,
    "ResizeTableImage": lambda fields: [s.ResizeToFit(long=fields.count("max_len"))],
    "PaddingTableImage": lambda fields: [s.Pad(fields.height_width("size"))],
}


def _decoder(post: Fields) -> Decoder | None:
    """PaddleOCR names its step in a field, and PaddleClas by a key."""
    if not post.names():
        return None
    if post.has("name"):
        fields = post
        fields.name = post.text("name")
    else:
        fields = post.section(post.names()[0])
        post.refuse_unread()
    # Files elsewhere on the author's disk are never opened; `--labels` takes their place.
    fields.skip("class_id_map_file", "character_dict_path")
    decoder: Decoder
    if fields.name in ("Topk", "ClsPostProcess"):
        decoder = Classes(fields.labels("label_list"), fields.count("topk", 1))
    elif fields.name == "MultiLabelThreshOutput":
        decoder = Classes(fields.labels("label_list"), None, fields.number("threshold"))
    elif fields.name == "CTCLabelDecode":
        fields.skip("use_space_char")  # the number of classes tells
        decoder = Text(fields.labels("character_dict"))
    elif fields.name == "DBPostProcess":
        fields.choice("box_type", "quad")
        decoder = TextBoxes(
            pixel_threshold=fields.number("thresh", 0.3),
            threshold=fields.number("box_thresh", 0.6),
            growth=fields.number("unclip_ratio", 2.0),
            most=fields.count("max_candidates", 1000),
            dilate=fields.flag("use_dilation", False),
            score_outline=fields.choice("score_mode", "fast", "slow") == "slow",
        )
    else:
        raise UnsupportedError(f"the postprocessing step {fields.name} is not supported")
    fields.refuse_unread()
    return decoder
