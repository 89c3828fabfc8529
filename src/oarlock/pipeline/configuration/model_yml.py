"""The `model.yml` that PaddleX 1 and 2 write. Their steps share names, but not all meanings."""

from __future__ import annotations

import math
from dataclasses import dataclass

from oarlock.errors import ModelError, UnsupportedError
from oarlock.pipeline.configuration.fields import Fields, StepReaders, read_step
from oarlock.pipeline.configuration.settled import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Color,
    Configuration,
)
from oarlock.pipeline.postprocessing import Postprocessor
from oarlock.pipeline.postprocessing.classes import Classes
from oarlock.pipeline.postprocessing.mask import Mask
from oarlock.pipeline.postprocessing.objects import Objects
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.preprocessing.sizing import PadToAtLeast, ResizeWithin

MODEL_YML = "model.yml"
# By `pad_mode`, the share of the padding that goes above and to the left.
_PADDING_BEFORE = {"0": 0.0, "1": 0.5, "2": 1.0}


def read(root: Fields) -> Configuration:
    if root.has("BatchTransforms"):
        raise UnsupportedError("BatchTransforms, from before PaddleX 1.0, is not supported")
    attributes, parameters = root.section("_Attributes"), root.section("_init_params")
    attributes.text("model_type")  # it has no default
    kind = attributes.choice("model_type", "classifier", "detector", "segmenter")
    channels = int(parameters.choice("input_channel", "3", "1"))
    reader = _StepReader(_major_version(root), kind, channels)
    # PaddleX 1 resizes in floats, and PaddleX 2 in whole levels.
    steps: list[s.Transform] = [s.AsFloat()] if reader.version == 1 else []
    if not (entries := root.sections("Transforms")):
        raise ModelError("it lists no Transforms")
    for entry in entries:
        for name in entry.names():
            if not name.startswith("Arrange"):  # these only put the channels first
                steps += read_step(entry.section(name), reader.readers())
    model = root.text("Model", "")
    has_fpn = "RCNN" in model and parameters.flag("with_fpn", True)
    if reader.version == 2 and (has_fpn or model == "PicoDet"):
        steps.append(s.PadToMultiple(32))  # PaddleX does so to each batch, and does not list it
    color: Color = "BGR" if root.choice("TransformsMode", "RGB", "BGR") == "BGR" else "RGB"
    labels = attributes.labels("labels")
    postprocessors: dict[str, Postprocessor] = {
        "classifier": Classes(labels),
        "detector": Objects(labels, has_background=reader.version == 1 and "RCNN" in model),
        "segmenter": Mask(labels),
    }
    return Configuration(tuple(steps), postprocessors[kind], color)


def _major_version(root: Fields) -> int:
    if not root.has("version") and root.has("TransformsMode"):
        return 1
    major = root.text("version").partition(".")[0]
    if major not in ("0", "1", "2"):
        raise root.unsupported("version")
    return max(int(major), 1)


@dataclass(frozen=True)
class _StepReader:
    version: int
    kind: str
    channels: int

    def readers(self) -> StepReaders:
        return {
            "Resize": self._resize,
            "ResizeByShort": self._resize_by_short,
            "ResizeByLong": lambda fields: [
                s.ResizeToFit(long=fields.count("long_size"), method=_method(fields))
            ],
            "CenterCrop": lambda fields: [s.CropCenter((fields.count("crop_size", 224),) * 2)],
            "Normalize": self._normalize,
            "Clip": lambda fields: [s.Clip(*self._range(fields))],
            "Padding": self._pad_in_version_1 if self.version == 1 else self._pad_in_version_2,
        }

    def _resize(self, fields: Fields) -> list[s.Transform]:
        if self.version == 1:
            return [s.ResizeImage(fields.width_height("target_size"), _method(fields))]
        step = ResizeWithin if fields.flag("keep_ratio", False) else s.ResizeImage
        return [step(fields.height_width("target_size"), _method(fields))]

    def _resize_by_short(self, fields: Fields) -> list[s.Transform]:
        is_capped = self.version == 1 and self.kind != "classifier" and not fields.has("max_size")
        long = fields.limit("max_size") or (1333 if is_capped else math.inf)
        method = "nearest" if (self.version, self.kind) == (1, "segmenter") else _method(fields)
        return [s.ResizeToFit(fields.count("short_size"), long, method)]

    def _normalize(self, fields: Fields) -> list[s.Transform]:
        fields.skip("is_scale")  # PaddleX scales whatever it says
        is_centered = (self.version, self.kind) == (1, "segmenter")
        mean = fields.numbers("mean", (0.5,) if is_centered else IMAGENET_MEAN)
        std = fields.numbers("std", (0.5,) if is_centered else IMAGENET_STD)
        lows, highs = self._range(fields)
        by_channel = list(zip(self._each(mean), self._each(std), lows, highs))
        levels = s.Normalize(
            tuple(low + center * (high - low) for center, _, low, high in by_channel),
            tuple(spread * (high - low) for _, spread, low, high in by_channel),
        )
        if not all(levels.std):
            raise ModelError("Normalize has a std of 0, or a max_val that equals its min_val")
        return [levels]

    def _range(self, fields: Fields) -> tuple[tuple[float, ...], tuple[float, ...]]:
        lows, highs = fields.numbers("min_val", (0.0,)), fields.numbers("max_val", (255.0,))
        if max(highs) > 255:
            raise UnsupportedError(
                f"{fields.name} max_val: {max(highs):g} is for images of more than 8 bits; "
                "preprocess the input yourself and give it as a .npy or .npz file"
            )
        return self._each(lows), self._each(highs)

    def _each(self, values: tuple[float, ...]) -> tuple[float, ...]:
        """A value for each channel. A gray model's file often has the three defaults."""
        if len(set(values)) > 1 and len(values) != self.channels:
            raise ModelError(
                f"expected a value for each of {self.channels} channels, got {len(values)}"
            )
        return (values * self.channels)[: self.channels]

    def _fill(self, fields: Fields) -> tuple[float, ...]:
        fields.skip("label_padding_value")
        return self._each(fields.numbers("im_padding_value", (127.5,)))

    def _pad_in_version_1(self, fields: Fields) -> list[s.Transform]:
        if self.kind == "segmenter":
            return [PadToAtLeast(fields.width_height("target_size"), self._fill(fields))]
        stride = fields.count("coarsest_stride", 1)
        if fields.has("target_size"):
            return [s.PadImage(fields.width_height("target_size"))]
        return [s.PadToMultiple(stride)]

    def _pad_in_version_2(self, fields: Fields) -> list[s.Transform]:
        fields.skip("offsets")  # for pad_mode -1 alone
        before = _PADDING_BEFORE[fields.choice("pad_mode", *_PADDING_BEFORE)]
        if before and self.kind == "detector":  # PaddleX leaves such a model's boxes shifted
            raise fields.unsupported("pad_mode")
        multiple = fields.count("size_divisor", 32)
        if fields.has("target_size"):
            return [s.PadImage(fields.height_width("target_size"), self._fill(fields), before)]
        return [s.PadToMultiple(multiple, self._fill(fields), before)]


def _method(fields: Fields) -> str:
    """Linear is one of those that RANDOM picks from."""
    return "linear" if fields.text("interp", "").upper() == "RANDOM" else fields.method("interp")
