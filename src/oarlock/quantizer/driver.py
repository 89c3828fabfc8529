"""Post-training quantization: calibration, choice of scales, and the accuracy check."""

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
from oarlock.engines import Options, create_engine
from oarlock.errors import InputError, UnsupportedError
from oarlock.passes.qdq import Int8Layer, Int8Layers
from oarlock.passes.weighted_layers import Operand, WeightedLayer
from oarlock.quantizer.accuracy_check import AccuracyCheck, Progress
from oarlock.quantizer.agreement import Breach, limits_for
from oarlock.quantizer.float_graph import FloatGraph, is_faster_in_int8
from oarlock.quantizer.measures import MEASURES
from oarlock.quantizer.ranges import choose_quantization
from oarlock.quantizer.report import LayerReport, Report
from oarlock.quantizer.samples import CalibrationSample
from oarlock.quantizer.split import Split
from oarlock.quantizer.statistics import Statistics
from oarlock.quantizer.weights import quantize_layer

_ENOUGH_SAMPLES = 32
_NO_GAIN, _SENSITIVE = "int8 would be no faster", "harms accuracy"


@dataclass(frozen=True)
class QuantizeSettings:
    max_error: float | None = None  # None for the task's own
    all_layers: bool = False
    task: str | None = None
    threads: int | None = None
    reports_sensitivity: bool = False  # even with `all_layers`, which does not need it

    def __post_init__(self) -> None:
        limit = self.max_error
        if limit is not None and not (isinstance(limit, Real) and 0 <= limit < math.inf):
            raise InputError(f"`max_error=` must be a number from 0 up, got {limit!r}")
        if limit is not None and self.all_layers:
            raise InputError(
                "`all_layers=True` skips the accuracy check that `max_error=` is for; give only one"
            )
        if self.task is not None and self.task not in MEASURES:
            raise InputError(f"unknown task {self.task!r}; choose one of {', '.join(MEASURES)}")


def quantize(
    source: FloatGraph,
    samples: Iterable[CalibrationSample],
    settings: QuantizeSettings,
    progress: Progress,
) -> tuple[Int8Layers, Report]:
    is_checked, options = not settings.all_layers, Options(settings.threads)
    left = {layer: why for layer in source.layers if (why := source.why_unquantizable(layer))}
    if is_checked:
        left |= {x: _NO_GAIN for x in source.layers if x not in left and not is_faster_in_int8(x)}
    layers = _remaining(source, left)
    with tempfile.TemporaryDirectory(prefix="oarlock-") as scratch:
        split = Split(Path(scratch), is_checked)
        seen = _calibrate(source, layers, samples, split, options)
        left |= {x: "no sample reached it" for x in layers if seen[x.operand].is_empty}
        layers = _remaining(source, left)
        perturbed = split.perturbed_tests() if is_checked else ()
        check = AccuracyCheck(
            source, split.tests, perturbed, settings.task, Path(scratch), options, progress
        )
        if (lack := check.lack_of_text()) and is_checked:
            raise InputError(lack)
        int8_layers = _quantize_layers(layers, seen, progress)
        needs_sensitivities = is_checked or settings.reports_sensitivity
        sensitivities = check.sensitivities(int8_layers) if needs_sensitivities else {}
        limits = limits_for(check.measure, settings.max_error)
        if is_checked:
            trial = check.search(int8_layers, sensitivities, limits)
        else:
            trial = check.evaluate(int8_layers)
    agreement = trial.agreement
    left |= {layer: _SENSITIVE for layer in int8_layers if layer not in trial.int8_layers}
    report = Report(
        given_samples=split.given,
        distinct_samples=split.distinct,
        calibration_samples=split.calibrated,
        test_samples=len(split.tests),
        perturbed_samples=agreement.perturbed_samples,
        guarded=is_checked,
        task=check.measure.task,
        measure=check.measure.meaning,
        error=agreement.error,
        max_error=limits.error if is_checked else None,
        error_bound=agreement.error_bound if is_checked else None,
        change=agreement.change,
        max_change=limits.change if is_checked else None,
        perturbed_change=agreement.perturbed_change,
        max_perturbed_change=limits.perturbed_change if is_checked else None,
        layers=tuple(
            LayerReport(x.name, x.kind, x.weight.size, sensitivities.get(x), left.get(x))
            for x in source.layers
        ),
        warnings=tuple(_warnings(split, check, lack, limits.breach(agreement), settings)),
    )
    return trial.int8_layers, report


def _remaining(source: FloatGraph, left: dict[WeightedLayer, str]) -> list[WeightedLayer]:
    if layers := [layer for layer in source.layers if layer not in left]:
        return layers
    if _NO_GAIN in left.values():
        raise InputError(
            "the model's layers are too small for int8 to speed them up. Keep it in float32, or "
            "quantize them anyway with `all_layers=True`."
        )
    reasons = "; ".join(dict.fromkeys(left.values()))
    raise UnsupportedError(
        f"none of the model's layers can be quantized ({reasons}). Keep it in float."
        if reasons
        else "the model has no convolution or matrix multiplication with weights to quantize"
    )


def _calibrate(
    source: FloatGraph,
    layers: list[WeightedLayer],
    samples: Iterable[CalibrationSample],
    split: Split,
    options: Options,
) -> dict[Operand, Statistics]:
    seen = {}
    for layer in layers:
        groups, _, channels, _ = layer.filters.shape
        seen[layer.operand] = Statistics(groups * channels, layer.operand.axis)
    tapped = Graph(source.graph.inputs, source.graph.nodes, [x.value for x in seen])
    engine = create_engine("native", tapped, options)
    for sample in split.for_calibration(samples):
        for statistics, x in zip(seen.values(), sample.run(engine, source.lowered)):
            statistics.observe(x)
        if overflowing := next((x for x in layers if not seen[x.operand].is_finite), None):
            raise InputError(
                f"{sample.label}: it brings infinity or NaN to {overflowing.name}, which cannot be "
                "calibrated on those. Fix this sample or leave it out."
            )
    for sample in split.perturbed_for_calibration():
        with suppress(InputError):  # The model need not take what the user never gave it.
            for statistics, x in zip(seen.values(), sample.run(engine, source.lowered)):
                statistics.observe_perturbed(x)
    return seen


def _quantize_layers(
    layers: list[WeightedLayer], seen: dict[Operand, Statistics], progress: Progress
) -> dict[WeightedLayer, Int8Layer]:
    """Empties `seen` as it goes, to free memory."""
    readers = defaultdict(list)
    for layer in layers:
        readers[layer.operand].append(layer)
    int8_layers: dict[WeightedLayer, Int8Layer] = {}
    for done, (operand, group) in enumerate(readers.items()):
        progress("choosing ranges", done, len(readers))
        statistics = seen.pop(operand)
        quantization, spread = choose_quantization(statistics, group)
        int8_layers |= {
            layer: quantize_layer(layer, quantization, statistics, spread) for layer in group
        }
    return int8_layers


def _warnings(
    split: Split,
    check: AccuracyCheck,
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
    elif settings.task and check.measure.task is None:
        yield (
            f"float32 found nothing for the task {settings.task!r} in the test samples, so the "
            "relative error was measured instead"
        )
    if breach:
        yield (
            f"with all layers in int8 the {breach.meaning} is {breach.value:.3g}, where the "
            f"accuracy check would allow {breach.limit:g}"
        )
