"""Makes a model's summary from its program and its graph."""

from __future__ import annotations

from dataclasses import replace

from oarlock.core.graph import Graph, Value
from oarlock.core.types import INT64, TensorType
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.onnx.graph import OnnxProgram
from oarlock.formats.program import Port
from oarlock.formats.read import AnyProgram
from oarlock.frontends.common.boundary import Lowered
from oarlock.model.summary import ModelSummary, OnnxSummary
from oarlock.model.tensors import TensorInfo


def summarize(program: AnyProgram, lowered: Lowered) -> ModelSummary:
    needed = {offsets.input: offsets.depth for offsets in lowered.offsets}
    fed = lowered.graph.inputs
    if isinstance(program, Checkpoint):  # Its graph takes the prompts in another form.
        fed = [Value(TensorType(port.variable.dtype or INT64, None)) for port in program.inputs]
    inputs = [
        _describe(port, value, needed.get(index, port.variable.lod_level or 0))
        for index, (port, value) in enumerate(zip(program.inputs, fed))
    ]
    depths = [
        len(lod.levels) if lod.copies is None else inputs[lod.copies].lod_level
        for lod in lowered.output_lods
    ]
    types = (value.type for value in lowered.graph.outputs)
    return ModelSummary(
        format=program.format,
        inputs=inputs,
        outputs=list(map(_describe, program.outputs, lowered.graph.outputs, depths)),
        output_types=[TensorType(x.dtype, x.dims, is_list=x.is_list) for x in types],
        boundary=replace(lowered, graph=Graph()),
        side_files=program.side_files,
        onnx=_of_onnx(program) if isinstance(program, OnnxProgram) else None,
    )


def _of_onnx(program: OnnxProgram) -> OnnxSummary:
    return OnnxSummary(*(getattr(program, name) for name in OnnxSummary._fields))


def _describe(port: Port, value: Value, lod_level: int) -> TensorInfo:
    dims = port.variable.dims
    if dims is None and value.type.dims is not None:
        dims = tuple(-1 if size is None else size for size in value.type.dims)
    return TensorInfo(port.name, value.dtype, dims, lod_level)
