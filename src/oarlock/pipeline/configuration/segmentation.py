"""The `Deploy` section that PaddleSeg writes."""

from __future__ import annotations

import math
from functools import partial

from oarlock.pipeline.configuration.fields import Fields, StepReaders, read_typed_steps
from oarlock.pipeline.configuration.settled import Configuration
from oarlock.pipeline.postprocessing import Postprocessor
from oarlock.pipeline.postprocessing.anomalies import Anomalies
from oarlock.pipeline.postprocessing.mask import Mask
from oarlock.pipeline.postprocessing.matting import Matting
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.preprocessing.sizing import PadToRatio


def read(root: Fields, task: str | None, for_paddlex: bool) -> Configuration:
    """PaddleX resizes in whole levels, and for a segmenter with other defaults than PaddleSeg."""
    is_map = task == "anomalies"
    readers: StepReaders = {
        **STEPS,
        "Resize": partial(_resize, fits=for_paddlex and not is_map),
    }
    steps = read_typed_steps(root.section("Deploy").sections("transforms"), readers)
    postprocessor: Postprocessor = (
        Anomalies() if is_map else Matting() if task == "matting" else Mask()
    )
    return Configuration(tuple(steps if for_paddlex else [s.AsFloat(), *steps]), postprocessor)


def _resize(fields: Fields, fits: bool) -> list[s.Transform]:
    size, method = fields.width_height("target_size"), fields.method("interp")
    multiple = fields.count("size_divisor", 32 if fits else 1)
    if fields.flag("keep_ratio", fits):
        return [s.ResizeToFit(min(size), max(size), method, multiple)]
    height, width = (math.ceil(n / multiple) * multiple for n in size)
    return [s.ResizeImage((height, width), method)]


def _normalize(fields: Fields) -> list[s.Transform]:
    mean, std = fields.numbers("mean", (0.5,)), fields.numbers("std", (0.5,))
    return [s.Normalize.after_scaling(mean, std)]


def _pad(fields: Fields) -> list[s.Transform]:
    fields.skip("label_padding_value")
    return [
        s.PadImage(fields.width_height("target_size"), fields.numbers("im_padding_value", (127.5,)))
    ]


def _pad_to_ratio(fields: Fields) -> list[s.Transform]:
    fields.skip("label_padding_value")
    if (ratio := fields.number("aspect_ratio", 1)) <= 0:
        raise fields.unsupported("aspect_ratio")
    return [PadToRatio(ratio, fields.numbers("im_padding_value", (127.5,)))]


STEPS: StepReaders = {
    "Normalize": _normalize,
    "Padding": _pad,
    "PaddingByAspectRatio": _pad_to_ratio,
    "ResizeByLong": lambda fields: [s.ResizeToFit(long=fields.count("long_size"))],
    "ResizeByShort": lambda fields: [
        s.ResizeToFit(fields.count("short_size"), fields.count("max_size", 2**31))
    ],
    "LimitLong": lambda fields: [
        s.LimitLongSide(fields.count("min_long", 1), fields.count("max_long", 2**31))
    ],
}
