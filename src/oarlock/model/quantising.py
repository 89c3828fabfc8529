"""Hands a model and the samples that users give to the quantiser."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.formats import AnyProgram
from oarlock.lower.boundary import Lowered
from oarlock.model.inputs import check_fixed_sizes, prepare
from oarlock.model.ports import fixed_shapes
from oarlock.model.tensors import TensorInfo
from oarlock.quantiser.driver import Settings, quantise, refuse_quantised
from oarlock.quantiser.guard import Progress
from oarlock.quantiser.networks import open_network
from oarlock.quantiser.report import Report
from oarlock.quantiser.samples import Sample

Labelled = Iterable[tuple[str, Mapping[str, Any]]]  # each sample, after its name for messages


def numbered(samples: Iterable[Mapping[str, Any]]) -> Labelled:
    if isinstance(samples, Mapping | str | np.ndarray) or not isinstance(samples, Iterable):
        raise InputError(
            "expected the samples as a list or other iterable of inputs by name, such as "
            f"[{{'x': array}}], got {type(samples).__name__}"
        )
    return ((f"sample {number}", sample) for number, sample in enumerate(samples, 1))


def quantise_program(
    program: AnyProgram,
    lowered: Lowered,
    inputs: Sequence[TensorInfo],
    samples: Labelled,
    settings: Settings,
    progress: Progress,
) -> tuple[AnyProgram, Report]:
    refuse_quantised(lowered.graph)
    as_onnx = settings.as_onnx and not lowered.offsets
    network = open_network(program, fixed_shapes(program, None), as_onnx)

    def checked() -> Iterator[Sample]:
        for label, given in samples:
            try:
                yield _checked(label, given, network.lowered, inputs)
            except InputError as error:
                raise InputError(f"{label}: {error}") from None

    return quantise(network, checked(), settings, progress)


def _checked(
    label: str, given: Mapping[str, Any], lowered: Lowered, inputs: Sequence[TensorInfo]
) -> Sample:
    arrays, lods = prepare(inputs, given)
    if lowered.has_fixed_sizes:
        check_fixed_sizes(inputs, arrays)
    for info, array in zip(inputs, arrays):
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise InputError(
                f"input {info.name} holds NaN, from which no range can be taken. "
                "Mend this sample or leave it out."
            )
    return Sample(label, arrays, lods)
