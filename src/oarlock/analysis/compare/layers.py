"""Measure each layer of an engine against the reference engine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oarlock.analysis.compare.probes import KernelUse, ProbeResult, attach_probe
from oarlock.core.graph import Node, Value
from oarlock.core.interpreter import Interpreter
from oarlock.core.types import Array
from oarlock.engines import Options, create_engine
from oarlock.engines.zynqmp import ZynqEngine
from oarlock.engines.zynqmp.tensor import on_host
from oarlock.errors import OperandError
from oarlock.model import Model
from oarlock.model.model import graph_of
from oarlock.model.predictor import compiled_of

FLOAT16_MAX = 65504.0
FLOAT32_TOLERANCE = 1e-3
BFLOAT16_TOLERANCE = 0.05  # Each cast to it costs up to 0.4%, and a deep network has hundreds.
INT8_TOLERANCE = 0.25
_TINY = 1e-30


@dataclass
class LayerDifference:
    """Over several samples, each figure is the worst of them."""

    name: str
    ops: list[str]
    place: str
    shape: tuple[int, ...] = ()
    error: float | None = 0.0  # relative L2, or the share of integers that differ; None if faulty
    low: float | None = None  # the range of the reference's finite values
    high: float | None = None
    beyond_float16: bool = False  # the reference has finite values here that float16 cannot hold
    overflow: bool = False  # the engine turned finite values into infinities here
    fault: str | None = None  # a mismatch in shape, dtype, NaN or infinity
    warnings: list[str] = field(default_factory=list)
    steps: list[KernelUse] = field(default_factory=list)

    def problem(self, tolerance: float) -> str | None:
        if self.overflow:
            return "float16 overflow"
        if self.error is not None and self.error > tolerance:
            return f"error {self.error:.3g}, above {tolerance:g}"
        return self.fault

    def measure(self, got: Array, expected: Array) -> None:
        self.shape = expected.shape
        if bounds := _finite_range(expected):
            self.low = bounds[0] if self.low is None else min(self.low, bounds[0])
            self.high = bounds[1] if self.high is None else max(self.high, bounds[1])
        self.beyond_float16 |= _is_beyond_float16(expected)
        self.fault = self.fault or _fault(got, expected)
        self.error = None if self.fault else max(self.error or 0.0, _error(got, expected))


@dataclass(frozen=True)
class Comparison:
    engine: str
    precision: str
    samples: int
    tolerance: float
    layers: list[LayerDifference]
    # From an ordinary run, since reading a layer's result can change how it is fused.
    outputs: list[LayerDifference]
    against: str = "the reference engine"

    @property
    def first_wrong(self) -> LayerDifference | None:
        layers = (*self.layers, *self.outputs)
        return next((layer for layer in layers if layer.problem(self.tolerance)), None)

    def verdict(self) -> list[str]:
        wrong = self.first_wrong
        if wrong is None:
            return [f"No layer is further than {self.tolerance:g} from {self.against}."]
        lines = [f"First layer that goes wrong: {_title(wrong)}: {wrong.problem(self.tolerance)}."]
        overflowing = next((layer for layer in self.layers if layer.overflow), wrong)
        if overflowing is not wrong:
            lines.append(f"First float16 overflow: {_title(overflowing)}.")
        return lines

    def warnings(self) -> dict[str, list[str]]:
        """The layers that each warning applies to."""
        found: dict[str, list[str]] = {}
        for layer in self.layers:
            for warning in layer.warnings:
                found.setdefault(warning, []).append(layer.name)
        return found


@dataclass(frozen=True)
class CompareSettings:
    engine: str
    threads: int | None = None
    tolerance: float | None = None
    precision: str = "float32"

    def tolerance_or_usual(self) -> float:
        if self.tolerance is not None:
            return self.tolerance
        if self.engine == "zynqmp" or self.precision == "int8":
            return INT8_TOLERANCE
        return BFLOAT16_TOLERANCE if self.precision == "bfloat16" else FLOAT32_TOLERANCE


def compare(
    model: Model, samples: Iterable[Mapping[str, Any]], settings: CompareSettings
) -> Comparison:
    engine, precision = settings.engine, settings.precision
    options = Options(settings.threads, precision=precision)
    graph, plain = graph_of(model), compiled_of(model.compile("reference"))
    probe = attach_probe(engine, graph, options)
    ordinary = create_engine(engine, graph, options)
    reference = Interpreter(graph)
    layers: dict[Value, LayerDifference] = {}
    outputs = [LayerDifference(info.name, ["output"], engine) for info in model.outputs]
    count = 0
    for sample in samples:
        count += 1
        inputs = plain.engine_inputs(sample)
        try:
            probed = probe(inputs)
        except OperandError:
            plain.run(sample)  # If the input is at fault, this says how.
            raise
        expected = _measure_layers(reference, inputs, probed, layers)
        # The emulator's warnings are in the layers already.
        quiet = isinstance(ordinary, ZynqEngine) and ordinary.trace(inputs, lambda ran: None)
        for layer, got, wanted in zip(outputs, quiet or ordinary.run(inputs), expected):
            layer.measure(np.asarray(got), np.asarray(wanted))
    tolerance = settings.tolerance_or_usual()
    return Comparison(engine, precision, count, tolerance, list(layers.values()), outputs)


def _measure_layers(
    reference: Interpreter,
    inputs: Sequence[Array],
    probed: Sequence[ProbeResult],
    layers: dict[Value, LayerDifference],
) -> list[Any]:
    """Update `layers` while the reference runs, and return its outputs."""
    read = {found.value: found for found in probed}
    owners: dict[Value, LayerDifference] = {}
    for value, found in read.items():
        origins = dict.fromkeys(node.describe() for node in found.nodes)
        ops = [origin.partition(" ")[0] for origin in origins]
        name = value.name or found.nodes[-1].describe()
        layer = layers.setdefault(value, LayerDifference(name, ops, found.place, steps=found.steps))
        layer.overflow |= found.overflow
        layer.warnings = list(dict.fromkeys(layer.warnings + found.warnings))
        owners |= {node.output: layer for node in found.nodes[:-1] if node.output.name}

    def observe(node: Node, operands: Sequence[Any], results: Sequence[Any]) -> None:
        for value, result in zip(node.outputs, results):
            if value in read:
                layers[value].measure(np.asarray(on_host(read[value].result)), result)
            elif value in owners and not value.type.is_list:
                owners[value].beyond_float16 |= _is_beyond_float16(result)

    return reference.run(inputs, observe)


def _title(layer: LayerDifference) -> str:
    return f"{layer.name} ({'+'.join(layer.ops)})"


def _finite_range(values: Array) -> tuple[float, float] | None:
    finite = values[np.isfinite(values)]
    finite = np.abs(finite) if values.dtype.kind == "c" else finite
    return (float(finite.min()), float(finite.max())) if finite.size else None


def _is_beyond_float16(values: Array) -> bool:
    bounds = _finite_range(values) if values.dtype.kind == "f" else None
    return bounds is not None and max(map(abs, bounds)) > FLOAT16_MAX


def _fault(got: Array, expected: Array) -> str | None:
    if got.shape != expected.shape:
        return f"shape {list(got.shape)}, expected {list(expected.shape)}"
    if got.dtype != expected.dtype:
        return f"dtype {got.dtype}, expected {expected.dtype}"
    special = ~(np.isfinite(got) & np.isfinite(expected))
    if special.any() and not np.array_equal(got[special], expected[special], equal_nan=True):
        return "NaN or infinity"
    return None


def _error(got: Array, expected: Array) -> float:
    if expected.dtype.kind not in "fc":
        return float(np.mean(got != expected)) if expected.size else 0.0
    finite = np.isfinite(expected)
    wide = np.result_type(expected, np.float64)
    got, expected = got[finite].astype(wide), expected[finite].astype(wide)
    # Scaling first keeps the squares of large float64 values finite.
    unit = max(np.abs(expected).max(initial=_TINY), np.abs(got).max(initial=_TINY))
    got, expected = got / unit, expected / unit
    size = np.linalg.norm(expected) or np.linalg.norm(got) or 1
    return float(np.linalg.norm(got - expected) / size)
