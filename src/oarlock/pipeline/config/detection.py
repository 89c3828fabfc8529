"""The `Preprocess` list and the labels that PaddleDetection writes."""

from __future__ import annotations

from oarlock.pipeline import steps as s
from oarlock.pipeline.config.fields import Fields, PreparationReaders, read_typed_steps
from oarlock.pipeline.decode.objects import Objects
from oarlock.pipeline.recipe import IMAGENET_MEAN, IMAGENET_STD, Recipe

# Each asks for work on the boxes after the model has run.
_REFINEMENTS = ("tracker", "layout_unclip_ratio", "layout_merge_bboxes_mode")


def read(root: Fields) -> Recipe:
    entries = root.sections("Preprocess")
    steps = tuple(read_typed_steps(entries, _STEPS))
    channels_first = any(entry.name == "Permute" for entry in entries)
    asked = [key for key in _REFINEMENTS if root.has(key)]
    if root.flag("layout_nms", False):
        asked.append("layout_nms")
    if asked:
        return Recipe(steps, None, "RGB", channels_first, str(root.unsupported(asked[0])))
    decoder = Objects(root.labels("label_list"), root.number("draw_threshold", 0.5))
    return Recipe(steps, decoder, "RGB", channels_first)


def _resize(fields: Fields) -> list[s.Preparation]:
    size, method = fields.height_width("target_size"), fields.method("interp")
    if fields.flag("keep_ratio"):
        return [s.ResizeToFit(min(size), max(size), method)]
    return [s.Resize(size, method)]


def _normalize(fields: Fields) -> list[s.Preparation]:
    mean, std = fields.numbers("mean", IMAGENET_MEAN), fields.numbers("std", IMAGENET_STD)
    if fields.choice("norm_type", "mean_std", "none") == "none":
        mean, std = (0.0,), (1.0,)
    return [s.Normalize.after_scaling(mean, std, 1 / 255 if fields.flag("is_scale", True) else 1)]


def _pad(fields: Fields) -> list[s.Preparation]:
    return [s.Pad(fields.height_width("size"), fields.numbers("fill_value", (114.0,)))]


def _pad_to_stride(fields: Fields) -> list[s.Preparation]:
    return [s.PadToMultiple(fields.count("stride"))] if fields.number("stride") > 0 else []


_STEPS: PreparationReaders = {
    "Resize": _resize,
    "NormalizeImage": _normalize,
    "Permute": lambda fields: [],
    "Pad": _pad,
    "PadStride": _pad_to_stride,
}
