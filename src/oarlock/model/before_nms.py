"""Cuts a detector before its NMS, so that it outputs boxes and scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from oarlock.core.types import show
from oarlock.errors import InputError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.onnx.graph import OnnxProgram
from oarlock.formats.program import Program
from oarlock.formats.read import AnyProgram
from oarlock.frontends.programs import lower_program
from oarlock.model.cut import cut
from oarlock.model.ports import Shapes, fixed_shapes, renamed

_PADDLE_OPS = ("multiclass_nms", "multiclass_nms2", "multiclass_nms3", "matrix_nms")
_ONNX_OP = "NonMaxSuppression"
_PADDLE_SETTINGS = (
    "score_threshold nms_threshold post_threshold nms_top_k keep_top_k background_label "
    "normalized nms_eta use_gaussian gaussian_sigma"
)
_ONNX_SETTINGS = ("max_output_boxes_per_class", "iou_threshold", "score_threshold")
_NAMES = ("boxes", "scores", "counts")


@dataclass(frozen=True)
class CutDetector:
    """The cut program, and the type and settings of the NMS op that was removed."""

    program: AnyProgram
    op_type: str
    settings: dict[str, Any]
    coordinates: str = "x1, y1, x2, y2"

    def describe(self, input_shapes: Shapes | None) -> list[str]:
        graph = lower_program(self.program, fixed_shapes(self.program, input_shapes)).graph
        boxes, scores = (x.type.dims or () for x in graph.outputs[:2])
        each = self.coordinates if boxes[-1:] in ((4,), (None,)) else "x, y of each corner"
        if len(scores) == 2:
            layouts = [f"[box, class, ({each})]", "[box, class]", "the boxes of each image"]
        else:
            layouts = [f"[image, box, ({each})]", "[image, class, box]"]
        lines = [
            f"output {index + 1} is {show(x.type.dims)}: {_NAMES[index]}, as {layout}"
            for index, (x, layout, _) in enumerate(
                zip(graph.outputs, layouts, self.program.outputs)
            )
        ]
        listed = ", ".join(f"{name}={_shown(value)}" for name, value in self.settings.items())
        return [*lines, f"left out {self.op_type}: {listed}"]


def without_nms(program: AnyProgram) -> CutDetector:
    if isinstance(program, Checkpoint):
        raise program.unwritable()
    detector = _of_paddle(program) if isinstance(program, Program) else _of_onnx(program)
    shortened = detector.program
    if any(port.name in _NAMES for port in shortened.inputs):
        return detector
    return replace(detector, program=renamed(shortened, _NAMES[: len(shortened.outputs)]))


def _shown(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _nms_index(types: list[str], program: AnyProgram, wanted: tuple[str, ...]) -> int:
    """The index of the only NMS op in the outermost block."""
    count = sum(op_type in wanted for op_type in program.op_types())
    places = [index for index, op_type in enumerate(types) if op_type in wanted]
    if count == len(places) == 1:
        return places[0]
    if not count:
        reason = f"has no {' or '.join(wanted)} op"
    else:
        reason = f"has {count} NMS ops" if count > 1 else "runs its NMS inside a branch or a loop"
    raise InputError(
        f"--before-nms: the model {reason}. Name the tensors to end at with --outputs."
    )


def _of_paddle(program: Program) -> CutDetector:
    operations = program.block.operations
    place = _nms_index([operation.type for operation in operations], program, _PADDLE_OPS)
    nms = operations[place]
    slots = ("0", "1", "2") if program.dialect == "pir" else ("BBoxes", "Scores", "RoisNum")
    names = [name for slot in slots for name in nms.inputs.get(slot, ())]
    # A later op may write to the same names.
    earlier = replace(program, block=replace(program.block, operations=operations[:place]))
    settings = {name: nms.attrs[name] for name in _PADDLE_SETTINGS.split() if name in nms.attrs}
    return CutDetector(cut(replace(earlier, outputs=[]), names), nms.type, settings)


def _of_onnx(program: OnnxProgram) -> CutDetector:
    nodes = program.graph.nodes
    nms = nodes[_nms_index([node.type for node in nodes], program, (_ONNX_OP,))]
    if program.tool == "oarlock":
        raise InputError(
            "--before-nms: in a file that Oarlock wrote, the boxes are already ranked and filtered "
            "where NMS reads them. Convert the model that the file was made from."
        )
    weights = program.graph.weights | program.weights
    settings = {
        setting: weights[name].item() if name in weights else "computed by the model"
        for setting, name in zip(_ONNX_SETTINGS, nms.inputs[2:])
        if name
    }
    is_centered = nms.attrs.get("center_point_box")
    coordinates = "center x, center y, width, height" if is_centered else "two opposite corners"
    return CutDetector(cut(program, nms.inputs[:2]), nms.type, settings, coordinates)
