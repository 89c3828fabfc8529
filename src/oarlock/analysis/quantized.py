"""A quantized model's size, speed and accuracy beside its source's, as text and as a page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from oarlock.analysis.log_plot import LogPlot
from oarlock.analysis.pages import render
from oarlock.analysis.timing import measure
from oarlock.formats.read import AnyProgram
from oarlock.model import Model
from oarlock.model.model import program_of
from oarlock.quantizer.report import Report

_ROUNDS, _ROUND_SECONDS = 3, 0.15
_MOST_NAMES = 3  # that a line lists
_MOST_DECADES = 4


@dataclass(frozen=True)
class Gains:
    float_bytes: int  # of weights
    int8_bytes: int
    float_ms: float
    int8_ms: float


def measure_gains(
    source: Model, small: Model, written: AnyProgram, inputs: Mapping[str, Any], threads: int | None
) -> Gains:
    """`written` is `small` in its file's format.

    The models alternate. Each counts by its fastest run, which other work disturbs least.
    """
    sizes = (sum(w.nbytes for w in p.weights.values()) for p in (program_of(source), written))
    predictors = [model.compile(threads=threads) for model in (source, small)]
    rounds = [
        [measure(predictor, inputs, _ROUND_SECONDS).fastest_ms for predictor in predictors]
        for _ in range(_ROUNDS)
    ]
    float_ms, int8_ms = map(min, zip(*rounds))
    float_bytes, int8_bytes = sizes
    return Gains(float_bytes, int8_bytes, float_ms, int8_ms)


def summary(report: Report, gains: Gains) -> list[tuple[str, str]]:
    """Headings, each with its line."""
    megabytes = (
        f"{size / 1e6:.{2 if size < 1e7 else 1}f} MB"
        for size in (gains.int8_bytes, gains.float_bytes)
    )
    left = defaultdict(list)
    for layer in sorted(report.layers, key=lambda layer: -(layer.harm or 0)):
        left[layer.left_because].append(layer.name)
    speed = f"{gains.int8_ms:.3g} ms, from {gains.float_ms:.3g} ms: "
    lines = [
        ("weights", ", from ".join(megabytes)),
        ("speed", speed + f"{gains.float_ms / gains.int8_ms:.2f} times as fast on this machine"),
        ("samples", f"{report.given_samples}, with {report.distinct_samples} distinct"),
        *_agreement(report),
        ("in int8", f"{len(left[None])} of {len(report.layers)} layers"),
    ]
    for reason, names in left.items():
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        if reason:
            lines.append(("in float", f"{reason}: {', '.join(names[:_MOST_NAMES])}{more}"))
    return lines


def _agreement(report: Report) -> Iterator[tuple[str, str]]:
    def allowed(limit: float | None) -> str:
        return "(not checked)" if limit is None else f"({limit:g} allowed)"

    tests = f"{report.test_samples} sample{'s' * (report.test_samples != 1)}"
    tests += " set aside" if report.guarded else " of those for calibration"
    line = f"{report.measure}: {report.error:.3g} on {tests} {allowed(report.max_error)}"
    yield "agreement", line
    if report.error_bound is not None:
        bound = f"a share under {report.error_bound:.2g} on inputs like them, with 95% confidence"
        is_enough = report.error_bound <= (report.max_error or 0)
        yield "evidence", f"they show {bound}" if is_enough else f"they show only {bound}"
    if report.change is not None:
        yield "change", f"in probabilities: {report.change:.2g} {allowed(report.max_change)}"
    if report.perturbed_change is not None:
        measure = "change in probabilities" if report.task else report.measure
        line = f"{measure}: {report.perturbed_change:.2g} on {report.perturbed_samples} copies"
        yield "perturbed", f"{line} {allowed(report.max_perturbed_change)}"


def render_page(report: Report, gains: Gains, model_name: str) -> str:
    return render(
        "quantized.html",
        title=f"{model_name} in int8",
        report=report,
        summary=summary(report, gains),
        plot=LogPlot(len(report.layers), (layer.harm for layer in report.layers), _MOST_DECADES),
    )
