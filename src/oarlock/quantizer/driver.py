"""The stages of quantizing, joined."""

from __future__ import annotations

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from oarlock.core.graph import Graph
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul, Saturate
from oarlock.core.ops.quantize import Dequantize, Quantize
from oarlock.engines import Options, create_engine
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats import AnyProgram
from oarlock.quantizer.agreement import Breach, limits_for
from oarlock.quantizer.guard import AccuracyCheck, Progress
from oarlock.quantizer.layers import Operand, WeightedLayer
from oarlock.quantizer.measures import MEASURES
from oarlock.quantizer.networks import Network
from oarlock.quantizer.ranges import choose_rounding
from oarlock.quantizer.report import LayerReport, Report
from oarlock.quantizer.samples import CalibrationSample
from oarlock.quantizer.split import Split
from oarlock.quantizer.statistics import Statistics
from oarlock.quantizer.weights import Int8Layer, round_layer

_ENOUGH_SAMPLES = 32
_NO_GAIN, _HARMFUL = "int8 would be no faster", "harms accuracy"


@dataclass(frozen=True)
class QuantizeSettings:
    max_error: float | None = None  # None for the task's own
    all_layers: bool = False
    task: str | None = None
    threads: int | None = None
    as_onnx: bool = False  # even for a Paddle model, if it takes no ragged input
    weighs_layers: bool = False  # even where no guard needs their harms

    def __post_init__(self) -> None:
        limit = self.max_error
        if limit is not None and not (isinstance(limit, Real) and 0 <= limit < math.inf):
            raise InputError(f"the largest error must be a number from 0 up, got {limit!r}")
        if limit is not None and self.all_layers:
            raise InputError("with all layers in int8 no largest error is kept to; give only one")
        if self.task is not None and self.task not in MEASURES:
            raise InputError(f"unknown task {self.task!r}; choose one of {', '.join(MEASURES)}")


def refuse_quantized(graph: Graph) -> None:
    for node in graph.walk():
        is_rounded = isinstance(node.op, Quantize | Dequantize | Saturate)
        if is_rounded or isinstance(node.op, IntegerConv | IntegerMatMul):
            raise InputError(
                f"the model is already quantized, at {node.describe()}. Run it as it is, or "
                "quantize the float model that it was made from."
            )


def quantize(
    network: Network,
    samples: Iterable[CalibrationSample],
    settings: QuantizeSettings,
    progress: Progress,
) -> tuple[AnyProgram, Report]:
    guarded, options = not settings.all_layers, Options(settings.threads)
    left = {layer: why for layer in network.layers if (why := network.obstacle(layer))}
    if guarded:
        left |= {x: _NO_GAIN for x in network.layers if x not in left and not x.gains_speed}
    layers = _remaining(network, left)
    with tempfile.TemporaryDirectory(prefix="oarlock-") as scratch:
        split = Split(Path(scratch), guarded)
        seen = _calibrate(network, layers, samples, split, options)
        left |= {x: "no sample reached it" for x in layers if seen[x.operand].is_empty}
        layers = _remaining(network, left)
        perturbed = split.perturbed_tests() if guarded else ()
        guard = AccuracyCheck(
            network, split.tests, perturbed, settings.task, Path(scratch), options, progress
        )
        if (lack := guard.lack_of_text()) and guarded:
            raise InputError(lack)
        plan = _plan(layers, seen, progress)
        harms = guard.harms(plan) if guarded or settings.weighs_layers else {}
        limits = limits_for(guard.measure, settings.max_error)
        outcome = guard.search(plan, harms, limits) if guarded else guard.try_out(plan)
    agreement = outcome.agreement
    left |= {layer: _HARMFUL for layer in plan if layer not in outcome.layers}
    report = Report(
        given_samples=split.given,
        distinct_samples=split.distinct,
        calibration_samples=split.calibrated,
        test_samples=len(split.tests),
        perturbed_samples=agreement.perturbed_samples,
        guarded=guarded,
        task=guard.measure.task,
        measure=guard.measure.meaning,
        error=agreement.error,
        max_error=limits.error if guarded else None,
        error_bound=agreement.error_bound if guarded else None,
        change=agreement.change,
        max_change=limits.change if guarded else None,
        perturbed_change=agreement.perturbed_change,
        max_perturbed_change=limits.perturbed_change if guarded else None,
        layers=tuple(
            LayerReport(x.name, x.kind, x.weight.size, harms.get(x), left.get(x))
            for x in network.layers
        ),
        warnings=(
            *network.notices,
            *_warnings(split, guard, lack, limits.breach(agreement), settings),
        ),
    )
    return outcome.program, report


def _remaining(network: Network, left: dict[WeightedLayer, str]) -> list[WeightedLayer]:
    if layers := [layer for layer in network.layers if layer not in left]:
        return layers
    if _NO_GAIN in left.values():
        raise InputError(
            "the model's layers are too small for int8 to speed them up. Keep it in float32, or "
            "quantize them anyway with --all-layers (all_layers in Python)."
        )
    reasons = "; ".join(dict.fromkeys(left.values()))
    raise UnsupportedError(
        f"none of the model's layers can be quantized ({reasons}). Keep it in float."
        if reasons
        else "the model has no convolution or matrix product with weights to quantize"
    )


def _calibrate(
    network: Network,
    layers: list[WeightedLayer],
    samples: Iterable[CalibrationSample],
    split: Split,
    options: Options,
) -> dict[Operand, Statistics]:
    seen = {}
    for layer in layers:
        groups, _, channels, _ = layer.filters.shape
        seen[layer.operand] = Statistics(groups * channels, layer.operand.axis)
    tapped = Graph(network.graph.inputs, network.graph.nodes, [x.value for x in seen])
    engine = create_engine("native", tapped, options)
    for sample in split.for_calibration(samples):
        for statistics, x in zip(seen.values(), sample.run(engine, network.lowered)):
            statistics.observe(x)
        if spoilt := next((x for x in layers if not seen[x.operand].is_finite), None):
            raise InputError(
                f"{sample.label}: it brings infinity or NaN to {spoilt.name}, where no range can "
                "be taken from that. Mend this sample or leave it out."
            )
    for sample in split.perturbed_for_calibration():
        with suppress(InputError):  # The model need not take what the user never gave it.
            for statistics, x in zip(seen.values(), sample.run(engine, network.lowered)):
                statistics.observe_perturbed(x)
    return seen


def _plan(
    layers: list[WeightedLayer], seen: dict[Operand, Statistics], progress: Progress
) -> dict[WeightedLayer, Int8Layer]:
    """It empties `seen`, to free the room."""
    readers = defaultdict(list)
    for layer in layers:
        readers[layer.operand].append(layer)
    plan: dict[WeightedLayer, Int8Layer] = {}
    for done, (operand, group) in enumerate(readers.items()):
        progress("choosing ranges", done, len(readers))
        statistics = seen.pop(operand)
        rounding = choose_rounding(statistics, group)
        plan |= {layer: round_layer(layer, rounding, statistics) for layer in group}
    return plan


def _warnings(
    split: Split,
    guard: AccuracyCheck,
    lack: str | None,
    breach: Breach | None,
    settings: QuantizeSettings,
) -> Iterator[str]:
    if (count := split.distinct) < _ENOUGH_SAMPLES:
        repeats = f"{split.given - count} of the {split.given} samples are blank or duplicates. "
        yield (
            f"{repeats if count < split.given else ''}{count} "
            f"sample{' is' if count == 1 else 's are'} too few to show the ranges and the "
            f"accuracy that other inputs will meet; give {_ENOUGH_SAMPLES} or more"
        )
    if lack:
        yield lack
    elif settings.task and guard.measure.task is None:
        yield (
            f"float32 found nothing for the task {settings.task!r} in the test samples, so the "
            "relative error was measured instead"
        )
    if breach:
        yield (
            f"with all layers in int8 the {breach.meaning} is {breach.value:.3g}, where the guard "
            f"would allow {breach.limit:g}"
        )
