"""The `Preprocess` list and the labels that PaddleDetection writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from oarlock.errors import UnsupportedError
from oarlock.model import TensorInfo
from oarlock.pipeline.configuration.fields import Fields, StepReaders, read_typed_steps
from oarlock.pipeline.configuration.outputs import task_shown_by
from oarlock.pipeline.configuration.refinement import read_refinement, refinement_asked
from oarlock.pipeline.configuration.settled import IMAGENET_MEAN, IMAGENET_STD, Configuration
from oarlock.pipeline.postprocessing import Postprocessor
from oarlock.pipeline.postprocessing.classes import Classes
from oarlock.pipeline.postprocessing.instances import Instances
from oarlock.pipeline.postprocessing.keypoints import Keypoints
from oarlock.pipeline.postprocessing.layout import ORDERED_COLUMNS, Layout
from oarlock.pipeline.postprocessing.objects import Objects
from oarlock.pipeline.postprocessing.refinement import Refinement
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.preprocessing.centering import Letterbox, PadAround, WarpToWidth

# PP-Human and PP-Vehicle describe their classifiers as they do their detectors.
_CLASSIFIERS = ("StrongBaseline", "PPLCNet", "PPHGNet")
_DETECTORS_COLUMNS = (6, *ORDERED_COLUMNS, 10)


def read(
    root: Fields, outputs: Sequence[TensorInfo], task: str | None, for_paddlex: bool
) -> Configuration:
    entries = root.sections("Preprocess")
    readers: StepReaders = {**_STEPS, "WarpAffine": partial(_warp, keeps_scale=for_paddlex)}
    steps = tuple(read_typed_steps(entries, readers))
    names = [entry.name for entry in entries]
    if "WarpAffine" in names[1:]:
        raise UnsupportedError("WarpAffine is supported only as the first step")
    # It swaps red and blue as it goes.
    configuration = Configuration(
        steps, None, "BGR" if "WarpAffine" in names else "RGB", "Permute" in names
    )
    if _is_classifier(root, outputs, task):
        # Attributes do not exclude each other, so all are listed.
        return replace(configuration, postprocessor=Classes(root.labels("label_list"), None))
    task = "keypoints" if "TopDownEvalAffine" in names else task or task_shown_by(outputs)
    if root.has("tracker"):
        return replace(configuration, undecodable=str(root.unsupported("tracker")))
    if task in ("keypoints", "instances") and (key := refinement_asked(root)):
        return replace(configuration, undecodable=str(root.unsupported(key)))
    return replace(configuration, postprocessor=_postprocessor(root, task, for_paddlex))


def _is_classifier(root: Fields, outputs: Sequence[TensorInfo], task: str | None) -> bool:
    """A row of scores, where a detector has rows of boxes. With 6 classes, they look the same."""
    if root.text("arch", "") in _CLASSIFIERS or root.text("metric", "") == "ATTR":
        return True
    dims = outputs[0].dims if len(outputs) == 1 else None
    if dims is None or len(dims) != 2:
        return False
    labels = root.labels("label_list") or ()
    return task == "classes" or (dims[1] == len(labels) and dims[1] not in _DETECTORS_COLUMNS)


def _postprocessor(root: Fields, task: str | None, for_paddlex: bool) -> Postprocessor:
    labels, threshold = root.labels("label_list"), root.number("draw_threshold", 0.5)
    if task == "keypoints":
        return Keypoints()
    if task == "instances":
        return Instances(labels, threshold)
    refinement = read_refinement(root, labels or ()) if refinement_asked(root) else Refinement()
    if task == "layout":
        return Layout(labels, threshold, labels, refinement)
    image_class = labels.index("image") if for_paddlex and labels and "image" in labels else None
    return Objects(labels, threshold, image_class, refinement)


def _warp(fields: Fields, keeps_scale: bool) -> list[s.Transform]:
    size = fields.count("input_h", 512), fields.count("input_w", 512)
    fields.choice("pad", "31")
    fields.skip("scale", "shift", "down_ratio")  # only training uses them
    if fields.flag("keep_res", keeps_scale):
        return [PadAround()]
    return [WarpToWidth(size, long_side=True)]


def _warp_body(fields: Fields) -> list[s.Transform]:
    if fields.flag("use_udp", False):
        raise fields.unsupported("use_udp")
    return [WarpToWidth(fields.width_height("trainsize"))]


def _resize(fields: Fields) -> list[s.Transform]:
    size, method = fields.height_width("target_size"), fields.method("interp")
    if fields.flag("keep_ratio"):
        return [s.ResizeToFit(min(size), max(size), method)]
    return [s.ResizeImage(size, method)]


def _normalize(fields: Fields) -> list[s.Transform]:
    mean, std = fields.numbers("mean", IMAGENET_MEAN), fields.numbers("std", IMAGENET_STD)
    if fields.choice("norm_type", "mean_std", "none") == "none":
        mean, std = (0.0,), (1.0,)
    return [s.Normalize.after_scaling(mean, std, 1 / 255 if fields.flag("is_scale", True) else 1)]


def _pad(fields: Fields) -> list[s.Transform]:
    return [s.PadImage(fields.height_width("size"), fields.numbers("fill_value", (114.0,)))]


def pad_to_stride(fields: Fields) -> list[s.Transform]:
    return [s.PadToMultiple(fields.count("stride"))] if fields.number("stride") > 0 else []


_STEPS: StepReaders = {
    "Resize": _resize,
    "NormalizeImage": _normalize,
    "Permute": lambda fields: [],
    "Pad": _pad,
    "PadStride": pad_to_stride,
    "LetterBoxResize": lambda fields: [Letterbox(fields.height_width("target_size"))],
    "TopDownEvalAffine": _warp_body,
}
