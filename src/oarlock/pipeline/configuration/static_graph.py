"""The `infer_cfg.yml` of PaddleDetection's static-graph releases."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from oarlock.errors import ModelError, UnsupportedError
from oarlock.pipeline.configuration.detection import pad_to_stride
from oarlock.pipeline.configuration.fields import Fields, StepReaders, read_step
from oarlock.pipeline.configuration.settled import Color, Configuration
from oarlock.pipeline.postprocessing import Postprocessor
from oarlock.pipeline.postprocessing.instances import Instances
from oarlock.pipeline.postprocessing.objects import Objects, background_first
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.preprocessing.sizing import ScaleToFit

# For these, `max_size` keeps the aspect ratio. The others stretch the image to a square.
_KEEP_THE_RATIO = ("RCNN", "RetinaNet", "FCOS", "SOLOv2", "S2ANet", "EfficientDet")
_GIVE_FRACTIONS = ("SSD", "Face")
_PILLOW_NUMBERS = {"0": "nearest", "1": "lanczos4", "2": "linear", "3": "cubic", "4": "box"}


def is_static_graph(root: Fields) -> bool:
    """The first dynamic-graph releases kept the old settings, but had the new steps."""
    entries = root.sections("Preprocess")
    names = [entry.text("type") for entry in entries]
    if "NormalizeImage" in names or any(entry.has("keep_ratio") for entry in entries):
        return False
    return "Normalize" in names or root.has("with_background")


def read(root: Fields) -> Configuration:
    arch = root.text("arch", "")
    readers: StepReaders = {**_STEPS, "Resize": partial(_resize, root=root)}
    steps: list[s.Transform] = []
    is_bgr = channels_first = False
    for fields in root.sections("Preprocess"):
        fields.name = fields.text("type")
        if fields.name == "Permute":
            channels_first = fields.flag("channel_first", True)
            if fields.flag("to_bgr", False):
                # The channels are swapped as the image is read, so the earlier steps must follow.
                is_bgr, steps = not is_bgr, [*map(_with_channels_swapped, steps)]
        elif fields.name == "Resize" and steps and not fields.flag("use_cv2", True):
            raise UnsupportedError("Resize with use_cv2: false is supported only as the first step")
        steps += read_step(fields, readers)
    is_padded = arch != "SOLOv2" and any(isinstance(step, s.PadToMultiple) for step in steps)
    color: Color = "BGR" if is_bgr else "RGB"
    return Configuration(
        tuple(steps), _postprocessor(root), color, channels_first, padded_im_info=is_padded
    )


def _with_channels_swapped(step: s.Transform) -> s.Transform:
    if isinstance(step, s.Normalize):
        return replace(step, mean=step.mean[::-1], std=step.std[::-1])
    return step


def _postprocessor(root: Fields) -> Postprocessor:
    arch, threshold = root.text("arch", ""), root.number("draw_threshold", 0.5)
    labels, has_background = root.labels("label_list"), root.flag("with_background", False)
    if labels and has_background:
        listed, labels = labels, background_first(labels)
        # Only for COCO did some releases leave it out. Any other list was edited.
        if 1 < len(listed) < len(labels) and root.text("metric", "COCO") != "COCO":
            raise ModelError(
                f"with_background is true, but label_list starts with {listed[0]!r}; "
                "it should start with background"
            )
    if arch == "SOLOv2":
        return Instances(labels, threshold)
    return Objects(
        labels,
        threshold,
        has_background=has_background,
        normalized=arch in _GIVE_FRACTIONS,
        has_landmarks=root.flag("with_lmk", False),
    )


def _resize(fields: Fields, root: Fields) -> list[s.Transform]:
    fields.skip("resize_box")  # it is about the ground truth
    # TTFNet calls it `target_dim`, and the exporter adds `target_size` for a fixed input.
    is_dim = fields.has("target_dim") and not fields.has("target_size")
    side = fields.count("target_dim" if is_dim else "target_size")
    fields.skip("target_dim")
    most = fields.limit("max_size")
    is_padded = fields.has("image_shape")  # the model was exported for one size
    fields.skip("image_shape")
    if fields.flag("use_cv2", True):
        method = fields.method("interp")
    else:
        method = f"pillow {_PILLOW_NUMBERS[fields.choice('interp', '1', *_PILLOW_NUMBERS)]}"
    if most is None:
        return [s.ResizeImage((side, side), method)]
    keeps_ratio = any(arch in root.text("arch") for arch in _KEEP_THE_RATIO)
    resize = ScaleToFit(side, most, method) if keeps_ratio else s.ResizeImage((side, side), method)
    return [resize, s.PadImage((most, most))] if is_padded else [resize]


def _normalize(fields: Fields) -> list[s.Transform]:
    fields.skip("is_channel_first")  # only says where the channels are at this point
    scale = 1 / 255 if fields.flag("is_scale", True) else 1
    return [s.Normalize.after_scaling(fields.numbers("mean"), fields.numbers("std"), scale)]


_STEPS: StepReaders = {
    "Normalize": _normalize,
    "Permute": lambda fields: [],
    "PadStride": pad_to_stride,
}
