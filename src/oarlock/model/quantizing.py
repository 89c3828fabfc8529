"""`Model.quantize`: checks the samples, runs the quantizer, and makes the int8 program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.onnx.graph import OnnxProgram
from oarlock.formats.program import Program
from oarlock.formats.read import AnyProgram, read_files
from oarlock.formats.snapshot import restore
from oarlock.frontends.common.boundary import Lowered
from oarlock.frontends.paddle.int8_program import Int8Program, keyed_layers, lower_float, lower_int8
from oarlock.frontends.programs import lower_program
from oarlock.model.inputs import check_fixed_sizes, prepare
from oarlock.model.int8_file import read_int8_program, with_int8_file
from oarlock.model.ports import fixed_shapes
from oarlock.model.tensors import TensorInfo
from oarlock.passes import simplify
from oarlock.quantizer.accuracy_check import Progress
from oarlock.quantizer.driver import QuantizeSettings, quantize
from oarlock.quantizer.float_graph import FloatGraph
from oarlock.quantizer.report import Report
from oarlock.quantizer.samples import CalibrationSample

Labeled = Iterable[tuple[str, Mapping[str, Any]]]  # each sample, after its name for messages


def numbered(samples: Iterable[Mapping[str, Any]]) -> Labeled:
    if isinstance(samples, Mapping | str | np.ndarray) or not isinstance(samples, Iterable):
        raise InputError(
            "expected the samples as a list or other iterable of inputs by name, such as "
            f"[{{'x': array}}], got {type(samples).__name__}"
        )
    return ((f"sample {number}", sample) for number, sample in enumerate(samples, 1))


def quantize_program(
    program: AnyProgram,
    inputs: Sequence[TensorInfo],
    samples: Labeled,
    settings: QuantizeSettings,
    progress: Progress,
) -> tuple[AnyProgram, Report]:
    """The result holds all that it needs, so it outlives the source's files."""
    if isinstance(program, Checkpoint):
        raise program.unwritable()
    source = FloatGraph(_lowered_for_quantizing(program))
    checked = _checked_samples(samples, source.lowered, inputs)
    int8_layers, report = quantize(source, checked, settings, progress)
    quantized: AnyProgram
    if isinstance(program, Program):
        assert program.files is not None
        keys = {layer.node: key for key, layer in keyed_layers(source.graph).items()}
        by_key = {keys[layer.node]: int8 for layer, int8 in int8_layers.items()}
        quantized = read_int8_program(with_int8_file(program.files.contents(), by_key))
    else:  # It can be saved in no other format, so the float weights need not be kept.
        quantized, notices = _as_onnx(source.with_int8(int8_layers), program)
        report = replace(report, warnings=(*notices, *report.warnings))
    quantized.sources = program.sources
    return quantized, report


def _lowered_for_quantizing(program: AnyProgram) -> Lowered:
    if isinstance(program, Program):
        return (
            lower_int8(program, None) if isinstance(program, Int8Program) else lower_float(program)
        )
    lowered = lower_program(program, fixed_shapes(program, None))
    simplify(lowered.graph)
    return replace(lowered, has_fixed_sizes=True)


def _as_onnx(lowered: Lowered, source: OnnxProgram) -> tuple[AnyProgram, tuple[str, ...]]:
    from oarlock.writers.onnx.convert import export_graph  # importing onnx is slow
    from oarlock.writers.onnx.files import check

    dims = [port.variable.dims for port in source.outputs]
    exported = export_graph(lowered.graph, lowered.output_names, declared_dims=dims)
    for key, value in source.metadata.items():
        exported.model.metadata_props.add(key=key, value=value)
    check(exported.model)
    files = {"name": "model.onnx", "program": exported.model.SerializeToString(), "params": None}
    return read_files(restore(files | {"beside": source.side_files})), exported.notices


def _checked_samples(
    samples: Labeled, lowered: Lowered, inputs: Sequence[TensorInfo]
) -> Iterator[CalibrationSample]:
    for label, given in samples:
        try:
            yield _checked(label, given, lowered, inputs)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None


def _checked(
    label: str, given: Mapping[str, Any], lowered: Lowered, inputs: Sequence[TensorInfo]
) -> CalibrationSample:
    arrays, lods = prepare(inputs, given)
    if lowered.has_fixed_sizes:
        check_fixed_sizes(inputs, arrays)
    for info, array in zip(inputs, arrays):
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise InputError(
                f"input {info.name} holds NaN, which cannot be calibrated on. "
                "Fix this sample or leave it out."
            )
    return CalibrationSample(label, arrays, lods)
