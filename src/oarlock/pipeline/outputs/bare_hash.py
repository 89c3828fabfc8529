"""The hash by which the first release named a job, so that its result files still resume.

It hashed the text of its own classes. That text is spelled out here, and must never change.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from oarlock.model.model import program_of
from oarlock.pipeline.configuration import parse_yaml, read_configuration
from oarlock.pipeline.configuration.fields import Fields
from oarlock.pipeline.configuration.overrides import task_of
from oarlock.pipeline.configuration.postprocess import ATTRIBUTE_STEPS
from oarlock.pipeline.configuration.refinement import refinement_asked
from oarlock.pipeline.inputs.labels import label_on
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.postprocessing.classes import Classes
from oarlock.pipeline.postprocessing.mask import Mask
from oarlock.pipeline.postprocessing.objects import Objects
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.postprocessing.text_boxes import TextBoxes
from oarlock.pipeline.preprocessing import steps as s
from oarlock.pipeline.tasks.stages import Stage

# What could be set then.
SETTINGS_OF_BARE_HASHES = {
    *("model", "then", "engine", "size", "mean", "std", "bgr"),
    *("task", "labels", "threshold", "raw"),
}
_FORMS: dict[type[Any], str] = {
    s.ResizeImage: "Resize(size={0.size!a}, method={0.method!a})",
    s.ResizeToFit: (
        "ResizeToFit(short={0.short!a}, long={0.long!a}, method={0.method!a}, "
        "multiple={0.multiple})"
    ),
    s.LimitLongSide: "LimitLongSide(least={0.least}, most={0.most})",
    s.ResizePage: "ResizePage(side={0.side}, limit={0.limit!a}, longest={0.longest})",
    s.ResizeLine: "ResizeLine(size={0.size}, widest={0.widest})",
    s.PadLine: "PadLine(width={0.width})",
    s.CropCenter: "CropCentre(size={0.size})",
    s.PadImage: "Pad(size={0.size}, fill={0.fill})",
    s.PadToMultiple: "PadToMultiple(multiple={0.multiple})",
    s.AsFloat: "AsFloat()",
    s.Normalize: "Normalize(mean={0.mean}, std={0.std})",
    Classes: "Classes(labels={labels!a}, top={0.top}, threshold={0.threshold})",
    Objects: "Objects(labels={labels!a}, threshold={0.threshold})",
    Mask: "Mask(labels={labels!a})",
    Text: "Text(labels={labels!a})",
    TextBoxes: (
        "TextBoxes(pixel_threshold={0.pixel_threshold}, threshold={0.threshold}, "
        "growth={0.unclip_ratio}, most={most}, dilate={0.dilate}, score_outline={0.score_outline})"
    ),
}
# It gave arrays for these tasks, and hashed the reason.
_UNDECODED = {
    "table": "the postprocessing step TableLabelDecode is not supported",
    "features": "the postprocessing step NormalizeFeatures is not supported",
    "unwarping": "",
}
_NO_UNITS = "it has no input scale_factor, so the units of its boxes are unknown"


def is_bare_hash(saved: str) -> bool:
    """Such a name leaves out the engine and the ops' attributes."""
    return "=" not in saved


def bare_hashes(stages: Sequence[Stage], options: PipelineOptions) -> set[str]:
    """It took a label file's lines as they were. If that shifted labels, nothing may match."""
    postprocessor = stages[-1].configuration and stages[-1].configuration.postprocessor
    labels, lines = getattr(postprocessor, "labels", None), options.labels
    spellings = {labels}
    if lines and labels and all(label_on(a) == label_on(b) for a, b in zip(lines, labels)):
        spellings.add(lines)
    return {_hash(stages, options, spelling) for spelling in spellings}


def _hash(stages: Sequence[Stage], options: PipelineOptions, labels: tuple[str, ...] | None) -> str:
    digest = hashlib.sha256()
    for stage in stages:
        program = program_of(stage.model)
        digest.update(_configuration_text(stage, options, labels).encode())
        digest.update(ascii(list(program.op_types())).encode())
        for _, weight in sorted(program.weights.items()):
            digest.update(weight.tobytes())
    return digest.hexdigest()[:8]


def _reason_for_arrays(stage: Stage) -> str:
    """It also gave arrays for refined boxes and for attributes."""
    is_classifier = isinstance(stage.configuration and stage.configuration.postprocessor, Classes)
    for data in program_of(stage.model).side_files.values():
        root = Fields("", parse_yaml(data))
        if root.has("PreProcess"):
            post = root.section("PostProcess")
            step = post.text("name", next(iter(post.names()), ""))
            is_for_attributes = step in ATTRIBUTE_STEPS
            return f"the postprocessing step {step} is not supported" if is_for_attributes else ""
        if root.has("Preprocess"):
            if key := refinement_asked(root):
                return str(root.unsupported(key))
            return _NO_UNITS if is_classifier else ""
        if root.has("Deploy"):
            break
    return ""


def _configuration_text(
    stage: Stage, options: PipelineOptions, labels: tuple[str, ...] | None
) -> str:
    if (configuration := stage.configuration) is None:
        return "None"
    postprocessor, most = configuration.postprocessor, 1000
    undecodable = _UNDECODED.get(task_of(postprocessor), configuration.undecodable)
    if reason := postprocessor and _reason_for_arrays(stage):
        postprocessor, undecodable = None, reason
    if type(postprocessor) is TextBoxes:
        side_files = program_of(stage.model).side_files
        for data in side_files.values():
            most = Fields("", parse_yaml(data)).section("PostProcess").count("max_candidates", most)
        if getattr(read_configuration(side_files), "postprocessor", None) is None:
            postprocessor = TextBoxes(
                0.3, 0.6 if options.threshold is None else options.threshold, 1.5
            )
    steps = [_FORMS.get(type(step), "").format(step) for step in configuration.steps]
    decoding = _FORMS.get(type(postprocessor), "None").format(
        postprocessor, labels=labels, most=most
    )
    return (
        f"Recipe(steps=({', '.join(steps)}{',' * (len(steps) == 1)}), decoder={decoding}, "
        f"colour={configuration.color!a}, channels_first={configuration.channels_first}, "
        f"undecodable={undecodable!a})"
    )
