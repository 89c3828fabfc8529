"""The `Deploy` section that PaddleSeg's Matting project writes."""

from __future__ import annotations

from oarlock.pipeline.configuration import segmentation
from oarlock.pipeline.configuration.fields import Fields, StepReaders, read_typed_steps
from oarlock.pipeline.configuration.settled import Configuration
from oarlock.pipeline.postprocessing.matting import Matting
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.preprocessing.sizing import (
    LimitShortSide,
    PadToAtLeast,
    ResizeToMultiple,
    ResizeWithin,
)


def is_for_matting(root: Fields) -> bool:
    """PaddleSeg itself has none of these steps."""
    names = {entry.text("type") for entry in root.section("Deploy").sections("transforms")}
    return bool(names & {"LoadImages", "LimitShort", "ResizeToIntMult"})


def read(root: Fields) -> Configuration:
    deploy = root.section("Deploy")
    entries = deploy.sections("transforms")
    is_rgb = all(each.flag("to_rgb", True) for each in entries if each.text("type") == "LoadImages")
    steps = read_typed_steps(entries, _STEPS)
    if (size := _fixed_size(deploy)) is not None:
        # Such a model takes no other size, though its steps are those for any. FastDeploy pads too.
        steps += [ResizeWithin(size), s.PadImage(size)]
    return Configuration(tuple(steps), Matting(), "RGB" if is_rgb else "BGR")


def _fixed_size(deploy: Fields) -> tuple[int, int] | None:
    dims = deploy.dims("input_shape")
    return (dims[2], dims[3]) if len(dims) == 4 and min(dims[2:]) > 0 else None


def _resize(fields: Fields) -> list[s.Transform]:
    fields.skip("random_interp")  # linear is one of those that it picks from
    return [
        s.ResizeImage(
            fields.width_height("target_size") if fields.has("target_size") else (512, 512)
        )
    ]


def _pad(fields: Fields) -> list[s.Transform]:
    fill = fields.numbers("im_padding_value", (127.5,))
    return [PadToAtLeast(fields.width_height("target_size"), fill)]


_STEPS: StepReaders = {
    **{
        name: segmentation.STEPS[name]
        for name in ("Normalize", "ResizeByLong", "ResizeByShort", "LimitLong")
    },
    "LoadImages": lambda fields: [],
    "Resize": _resize,
    "Padding": _pad,
    "ResizeToIntMult": lambda fields: [ResizeToMultiple(fields.count("mult_int", 32))],
    "LimitShort": lambda fields: [
        LimitShortSide(fields.count("min_short", 1), fields.count("max_short", 2**31))
    ],
}
