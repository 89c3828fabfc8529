"""A quantized model beside its source, as lines of text and as a page."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oarlock.analysis.pages import escaped, whole_page
from oarlock.analysis.timing import measure
from oarlock.model import Model
from oarlock.model.model import program_of
from oarlock.quantizer.report import LayerReport, Report

_TURNS, _TURN_SECONDS = 3, 0.15
_MOST_NAMES = 3  # that a line lists
_WIDTH, _HEIGHT, _LEFT, _MARGIN = 1100, 250, 56, 14
_DECADES = 4
_STYLE = """
rect { fill: var(--main); } rect.float { fill: var(--cpu); }
:is(th, td):nth-child(n+3):nth-child(-n+4) { text-align: right; }
"""


@dataclass(frozen=True)
class Gains:
    float_bytes: int  # of weights
    int8_bytes: int
    float_ms: float
    int8_ms: float


def measure_gains(
    source: Model, small: Model, inputs: Mapping[str, Any], threads: int | None
) -> Gains:
    """The two take turns. Each counts by its fastest run, which other work disturbs least."""
    sizes = (sum(w.nbytes for w in program_of(m).weights.values()) for m in (source, small))
    predictors = [model.compile(threads=threads) for model in (source, small)]
    turns = [
        [measure(predictor, inputs, _TURN_SECONDS).fastest_ms for predictor in predictors]
        for _ in range(_TURNS)
    ]
    float_ms, int8_ms = map(min, zip(*turns))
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
        return "(not guarded)" if limit is None else f"({limit:g} allowed)"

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
    lines = "<br>".join(f"<b>{title}</b> {escaped(line)}" for title, line in summary(report, gains))
    warnings = "".join(f'<p class="verdict bad">{escaped(text)}</p>' for text in report.warnings)
    body = f"""<p class="faint">Calibration samples: {report.calibration_samples}</p>
<p class="verdict">{lines}</p>
{warnings}
<h2>Each layer's harm</h2>
<p class="faint">The relative error at the model's last layers, with only this one in int8.
Each bar links to its layer. Amber layers were left in float.</p>
{_plot(report.layers)}
<h2>Layers</h2>
{_table(report.layers)}
"""
    return whole_page(f"{model_name} in int8", body, _STYLE)


def _plot(layers: Sequence[LayerReport]) -> str:
    """Bars on a logarithmic scale."""
    top = math.floor(math.log10(max(layer.harm or 0 for layer in layers) or 1)) + 1
    decade_height, floor = (_HEIGHT - 2 * _MARGIN) / _DECADES, _HEIGHT - _MARGIN
    parts = []
    for decade in range(_DECADES + 1):
        y = _MARGIN + decade * decade_height
        parts.append(f'<path class="grid" d="M{_LEFT} {y:.1f}H{_WIDTH}"/>')
        parts.append(f'<text x="8" y="{y + 4:.1f}">1e{top - decade}</text>')
    pitch = (_WIDTH - _LEFT) / len(layers)
    for index, layer in enumerate(layers):
        if layer.harm is None:
            continue
        decades = math.log10(layer.harm) - top + _DECADES if layer.harm else 0
        height = max(decades * decade_height, 1)
        hint = f"{escaped(layer.name)}: {layer.harm:.3g}"
        parts.append(
            f'<a href="#layer{index + 1}"><rect class="{"float" * bool(layer.left_because)}" '
            f'x="{_LEFT + index * pitch:.1f}" y="{floor - height:.1f}" width="{0.8 * pitch:.1f}" '
            f'height="{height:.1f}"><title>{hint}</title></rect></a>'
        )
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>'


def _table(layers: Sequence[LayerReport]) -> str:
    rows = ["<tr><th>Layer</th><th>Kind</th><th>Weights</th><th>Harm</th><th>Runs in</th></tr>"]
    for number, layer in enumerate(layers, 1):
        harm = "" if layer.harm is None else f"{layer.harm:.2g}"
        fate = f"float: {layer.left_because}" if layer.left_because else "int8"
        cells = (layer.name, layer.kind, f"{layer.weights:,}", harm, fate)
        rows.append(f'<tr id="layer{number}"><td>{"</td><td>".join(map(escaped, cells))}</td></tr>')
    return '<div class="scroll"><table>\n' + "\n".join(rows) + "\n</table></div>"
