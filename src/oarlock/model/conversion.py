"""A program's way to ONNX."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from oarlock.core.types import Shape
from oarlock.errors import InputError
from oarlock.export.convert import DEFAULT_OPSET, Exported, export_graph
from oarlock.export.files import check, fits_one_file, staged
from oarlock.formats import AnyProgram
from oarlock.formats.files import encodable_path
from oarlock.lower.programs import lower_program
from oarlock.model.verification import Verdict, verify

Shapes = Mapping[str, Sequence[int]]
Renaming = Sequence[str] | Mapping[str, str]  # every output's name in order, or new names by old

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


@dataclass(frozen=True)
class Saved:
    opset: int
    notices: tuple[str, ...]
    verdict: Verdict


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
) -> Saved:
    """Writes `path` only once the result has passed the checker and has not failed `verify`."""
    path = encodable_path(os.fsdecode(path))
    _refuse_other_format(path)
    if data_name:
        data_name = os.fspath(encodable_path(data_name))
    shapes = fixed_shapes(program, input_shapes)
    if output_names is not None:
        program = _renamed(program, output_names)
    exported = _export(program, opset, shapes, strict_opset, fp16)
    verdict = Verdict(False, "not run, as asked")
    with staged(exported.model, path, data_name) as draft:
        if verified:
            verdict = verify(program, draft, exported.opset, shapes, inputs, fp16)
    return Saved(exported.opset, exported.notices, verdict)


def _refuse_other_format(path: Path) -> None:
    name = path.name.rstrip(". ")  # as Windows does
    for format_name, endings in _OTHER_FORMATS.items():
        if not name.lower().endswith(tuple(endings.split())):
            continue
        message = (
            f"{path.name} is named like a file of the {format_name} format, but converting writes "
            f"ONNX only. Name the file {Path(name).stem}.onnx."
        )
        if format_name == "Paddle Lite":
            message += " To make a .nb file, run paddle_lite_opt on the Paddle model."
        elif format_name != "Paddle":
            message += " Then make the other format from it, with that format's own tools."
        raise InputError(message)


def _export(
    program: AnyProgram, opset: int | None, shapes: dict[str, Shape], strict_opset: bool, fp16: bool
) -> Exported:
    lowered = lower_program(program, shapes)
    return export_graph(
        lowered.graph,
        lowered.output_names,
        DEFAULT_OPSET if opset is None else opset,
        strict_opset=strict_opset,
        fp16=fp16,
        declared_dims=[port.variable.dims for port in program.outputs],
    )


def _renamed(program: AnyProgram, renaming: Renaming) -> AnyProgram:
    old = [port.name for port in program.outputs]
    if isinstance(renaming, Mapping):
        if unknown := [name for name in renaming if name not in old]:
            raise InputError(f"there is no output {unknown[0]!r}; the model's outputs are {old}")
        new = [renaming.get(name, name) for name in old]
    else:
        new = list(renaming)
    if len(new) != len(old) or not all(name and isinstance(name, str) for name in new):
        raise InputError(f"expected a name for each of the outputs {old}, got {new}")
    if garbled := [name for name in new if re.search("[\\ud800-\\udfff]", name)]:
        raise InputError(f"the output name {garbled[0]!r} is not valid UTF-8, which ONNX needs")
    taken = [port.name for port in program.inputs] + new
    if clashes := [name for name, was in zip(new, old) if name != was and taken.count(name) > 1]:
        raise InputError(f"the name {clashes[0]!r} would belong to two inputs or outputs")
    outputs = [replace(port, name=name) for port, name in zip(program.outputs, new)]
    return replace(program, outputs=outputs)


def fixed_shapes(program: AnyProgram, asked: Shapes | None) -> dict[str, Shape]:
    """Each input's dims in the export: those asked for, or else those declared."""
    declared = {port.name: port.variable.dims for port in program.inputs}
    asked = {} if asked is None else asked
    if not isinstance(asked, Mapping):
        raise InputError(f"expected input shapes by name, for {list(declared)}, got {asked!r}")
    for name in asked:
        if name not in declared:
            raise InputError(f"there is no input {name!r}; the model's inputs are {list(declared)}")
    shapes = {}
    for name, dims in declared.items():
        chosen = _checked(name, asked[name], dims) if name in asked else dims
        if chosen is None:
            raise InputError(
                f"input {name!r} has no declared rank, which ONNX needs: give its shape"
            )
        shapes[name] = tuple(None if size < 0 else size for size in chosen)
    return shapes


def _checked(name: str, asked: Any, declared: Sequence[int] | None) -> list[int]:
    listed = hasattr(asked, "__len__")
    sizes: list[Any] = [-1 if n is None else n for n in asked] if listed else []
    if not listed or not all(isinstance(n, Integral) and -1 <= int(n) < 2**63 for n in sizes):
        raise InputError(f"input {name!r} needs a list of sizes, -1 for a free one, got {asked!r}")
    if declared is not None and len(sizes) != len(declared):
        raise InputError(
            f"input {name!r} has rank {len(declared)}, as {list(declared)}, got {sizes}"
        )
    return [int(n) for n in sizes]
