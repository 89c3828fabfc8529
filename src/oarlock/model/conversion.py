"""Exports a program to ONNX, then checks, verifies and writes the file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from oarlock.core.types import Shape
from oarlock.errors import InputError
from oarlock.formats.files import encodable_path
from oarlock.formats.onnx.graph import OnnxProgram
from oarlock.formats.program import Program
from oarlock.formats.read import AnyProgram
from oarlock.frontends.paddle import slice_writes
from oarlock.frontends.paddle.registry import preferring
from oarlock.frontends.programs import lower_program
from oarlock.model.custom_nodes import custom_rules
from oarlock.model.peers import check_peers
from oarlock.model.ports import Renaming, Shapes, fixed_shapes, renamed
from oarlock.model.verification import NOT_ASKED, Saved, Verdict, Verifier, keep_earlier_output
from oarlock.model.write_guard import WriteGuard
from oarlock.staging import errors_naming
from oarlock.writers.onnx.convert import DEFAULT_OPSET, Exported, export_graph
from oarlock.writers.onnx.files import check, fits_one_file, write_checked

_OTHER_FORMATS = {
    "Paddle Lite": ".nb",
    "Paddle": ".pdmodel .pdiparams .pdparams .json __model__ __params__",
    "TensorFlow": ".tflite .lite .pb .h5 .hdf5 .keras .ckpt",
    "PyTorch": ".pt .pth .pt2 .ptl .pte .torchscript",
    "TensorRT": ".engine .plan .trt",
    "OpenVINO": ".xml .blob",
    "Core ML": ".mlmodel .mlmodelc .mlpackage",
    "Caffe": ".caffemodel .prototxt",
    "ncnn": ".param .ncnn",
    "MNN": ".mnn",
    "TNN": ".tnnmodel .tnnproto",
    "MindSpore": ".mindir .ms",
    "RKNN": ".rknn",
    "Ascend": ".om",
    "Hailo": ".hef",
    "Qualcomm": ".dlc",
    "Sophon": ".bmodel",
    "Kendryte": ".kmodel",
    "Vitis AI": ".xmodel",
    "ORT": ".ort",
    "safetensors": ".safetensors",
    "GGUF": ".gguf",
    "text ONNX": ".onnxtxt .onnxtext .onnxjson .textproto .txtpb .pbtxt",
    "archive": ".tar .tgz .gz .bz2 .xz .zip",
}


def convert(
    program: AnyProgram,
    opset: int | None = None,
    input_shapes: Shapes | None = None,
    *,
    strict_opset: bool = False,
    fp16: bool = False,
) -> Exported:
    """The model in memory. It has passed the checker, unless it is too large for that."""
    exported = _export(program, opset, fixed_shapes(program, input_shapes), strict_opset, fp16)
    if fits_one_file(exported.model):
        check(exported.model)
    return exported


def convert_to_file(
    program: AnyProgram,
    path: str | os.PathLike[str],
    opset: int | None = None,
    input_shapes: Shapes | None = None,
    *,
    strict_opset: bool = False,
    fp16: bool = False,
    output_names: Renaming | None = None,
    data_name: str | None = None,
    verified: bool = True,
    inputs: Mapping[str, Any] | None = None,
    peers: Sequence[str] = (),
    custom_ops: Mapping[str, str] | None = None,
    guard: WriteGuard | None = None,
) -> Saved:
    """Writes `path` only once the result has passed the checker and no verification has failed."""
    path = encodable_path(os.fsdecode(path))
    _refuse_other_format(path)
    check_peers(peers, is_pdmodel=False)
    if data_name:
        data_name = os.fspath(encodable_path(data_name))
    shapes = fixed_shapes(program, input_shapes)
    if output_names is not None:
        program = renamed(program, output_names)
    with preferring(custom_rules(program, custom_ops or {})):
        exported = _export(program, opset, shapes, strict_opset, fp16)
    verifier, verdict = (
        Verifier(program, shapes, inputs, "float16" if fp16 else "float32"),
        NOT_ASKED,
    )
    with (guard or WriteGuard([program])).staged_model(path, program) as draft:
        with errors_naming(path):
            loadable = write_checked(exported.model, draft, data_name)
        if len(exported.model.opset_import) > 1:
            verdict = Verdict(False, "not run, because only you have the custom nodes' kernels")
        elif verified:
            verdict = verifier.on_onnxruntime(loadable, exported.opset)
        others = {name: verifier.on_peer(name, draft) for name in peers}
        keep_earlier_output(path, draft, [verdict, *others.values()])
    notices = (*exported.notices, *_offsets_notices(program, exported))
    return Saved(exported.opset, notices, verdict, others)


def _offsets_notices(program: AnyProgram, exported: Exported) -> Iterator[str]:
    graph = exported.model.graph
    for side, ports, own in (
        ("input", graph.input, program.inputs),
        ("output", graph.output, program.outputs),
    ):
        for port in ports[len(own) :]:
            ragged = port.name.rpartition(".")[0]
            yield (
                f"the file has the extra {side} {port.name!r}: the int64 offsets, from 0 to the "
                f"end, of the sequences in the ragged {side} {ragged!r}"
            )


def _refuse_other_format(path: Path) -> None:
    name = path.name.rstrip(". ")  # as Windows does
    for format_name, endings in _OTHER_FORMATS.items():
        if not name.lower().endswith(tuple(endings.split())):
            continue
        stem = Path(name).stem
        message = f"{path.name} is named like a file of the {format_name} format. "
        message += f"For ONNX, name the file {stem}.onnx."
        if format_name.startswith("Paddle"):
            message += f" For Paddle 2's format, give `oarlock convert` the name {stem}.pdmodel."
        else:
            message += " Then make the other format from it, with that format's own tools."
        if format_name == "Paddle Lite":
            message += " To make a .nb file, run paddle_lite_opt on that .pdmodel."
        raise InputError(message)


def _export(
    program: AnyProgram, opset: int | None, shapes: dict[str, Shape], strict_opset: bool, fp16: bool
) -> Exported:
    ranked = slice_writes.with_fixed_ranks(program) if isinstance(program, Program) else program
    lowered = lower_program(ranked, shapes)
    exported = export_graph(
        lowered.graph,
        lowered.output_names,
        DEFAULT_OPSET if opset is None else opset,
        strict_opset=strict_opset,
        fp16=fp16,
        declared_dims=[port.variable.dims for port in program.outputs],
    )
    if isinstance(program, OnnxProgram):  # A recognizer's dictionary may be here.
        onnx.helper.set_model_props(exported.model, program.metadata)
        exported.model.MergeFrom(onnx.ModelProto(**program.description))
    if ranked is not program:
        exported = replace(exported, caveats=(*exported.caveats, slice_writes.NOTICE))
    return exported
