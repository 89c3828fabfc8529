"""Hands a model and the samples that users give to the quantizer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.formats import AnyProgram
from oarlock.frontends.common.boundary import Lowered
from oarlock.model.inputs import check_fixed_sizes, prepare
from oarlock.model.ports import fixed_shapes
from oarlock.model.tensors import TensorInfo
from oarlock.quantizer.driver import QuantizeSettings, quantize, refuse_quantized
from oarlock.quantizer.guard import Progress
from oarlock.quantizer.networks import open_network
from oarlock.quantizer.report import Report
from oarlock.quantizer.samples import CalibrationSample

Labelled = Iterable[tuple[str, Mapping[str, Any]]]  # each sample, after its name for messages


def numbered(samples: Iterable[Mapping[str, Any]]) -> Labelled:
    if isinstance(samples, Mapping | str | np.ndarray) or not isinstance(samples, Iterable):
        raise InputError(
            "expected the samples as a list or other iterable of inputs by name, such as "
            f"[{{'x': array}}], got {type(samples).__name__}"
        )
    return ((f"sample {number}", sample) for number, sample in enumerate(samples, 1))


def quantize_program(
    program: AnyProgram,
    lowered: Lowered,
    inputs: Sequence[TensorInfo],
    samples: Labelled,
    settings: QuantizeSettings,
    progress: Progress,
) -> tuple[AnyProgram, Report]:
    refuse_quantized(lowered.graph)
    as_onnx = settings.as_onnx and not lowered.offsets
    network = open_network(program, fixed_shapes(program, None), as_onnx)

    def checked() -> Iterator[CalibrationSample]:
        for label, given in samples:
            try:
                yield _checked(label, given, network.lowered, inputs)
            except InputError as error:
                raise InputError(f"{label}: {error}") from None

    return quantize(network, checked(), settings, progress)


def _checked(
    label: str, given: Mapping[str, Any], lowered: Lowered, inputs: Sequence[TensorInfo]
) -> CalibrationSample:
    arrays, lods = prepare(inputs, given)
    if lowered.has_fixed_sizes:
        check_fixed_sizes(inputs, arrays)
    for info, array in zip(inputs, arrays):
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise InputError(
                f"input {info.name} holds NaN, from which no range can be taken. "
                "Mend this sample or leave it out."
            )
    return CalibrationSample(label, arrays, lods)
