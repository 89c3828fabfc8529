"""A comparison as one HTML page, with no scripts and nothing to fetch."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock.analysis.compare.layers import FLOAT16_MAX, Comparison, LayerDifference
from oarlock.analysis.compare.table import HEADINGS, cells
from oarlock.analysis.pages import escaped, whole_page

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 1100, 250, 56, 16, 28, 28
_MOST_DECADES = 12
_STYLE = """
:is(th, td):nth-child(n+4):nth-child(-n+7) { white-space: nowrap; }
:is(th, td):nth-child(n+5):nth-child(-n+7) { text-align: right; }
"""


def render_page(comparison: Comparison, model_name: str) -> str:
    layers, tolerance = comparison.layers, comparison.tolerance
    precision = "" if comparison.precision == "float32" else f" in {comparison.precision}"
    title = f"{model_name}: {comparison.engine}{precision} beside {comparison.against}"
    verdict = "<br>".join(map(escaped, comparison.verdict()))
    magnitudes = [max(abs(layer.low or 0), abs(layer.high or 0)) for layer in layers]
    samples = f"{comparison.samples} sample{'s' * (comparison.samples != 1)}"
    has_cpu = any(layer.place == "cpu" for layer in layers)
    body = f"""<p class="faint">{len(layers)} layers, {samples}</p>
<p class="verdict{" bad" * bool(comparison.first_wrong)}">{verdict}</p>
<h2>Error along the network</h2>
<p class="faint">Relative L2 error. Each dot links to its layer.
Red layers go wrong{"; amber ones ran on the CPU" * has_cpu}.</p>
{_plot(comparison, [layer.error for layer in layers], tolerance, "tolerance")}
<h2>Largest magnitude</h2>
<p class="faint">According to {comparison.against}.</p>
{_plot(comparison, magnitudes, FLOAT16_MAX, "float16 limit")}
{_warnings(comparison)}
<h2>Outputs</h2>
{_table(comparison.outputs, tolerance, "output")}
<h2>Layers</h2>
{_table(layers, tolerance, "layer")}
"""
    return whole_page(title, body, _STYLE)


def _plot(comparison: Comparison, values: Sequence[float | None], limit: float, label: str) -> str:
    """A dot for each layer on a logarithmic scale: 0 lies on the floor, and None above the top."""
    positive = [value for value in (*values, limit) if value] or [1]
    top = math.floor(math.log10(max(positive))) + 1
    floor = max(math.floor(math.log10(min(positive))), top - _MOST_DECADES)

    def x_of(index: int) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * (index + 0.5) / len(values)

    def y_of(value: float | None) -> float:
        if value is None:
            return _TOP / 2
        depth = (top - max(math.log10(value) if value else floor, floor)) / (top - floor)
        return _TOP + (_HEIGHT - _TOP - _BOTTOM) * depth

    def rule(y: float, kind: str) -> str:
        return f'<path class="{kind}" d="M{_LEFT} {y:.1f}H{_WIDTH - _RIGHT}"/>'

    def caption(x: float, y: float, words: object, anchor: str = "end") -> str:
        return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{words}</text>'

    parts = []
    for decade in range(floor, min(top, 308) + 1):
        y = y_of(10.0**decade)
        parts += [rule(y, "grid"), caption(_LEFT - 8, y + 4, f"1e{decade}")]
    if None in values:
        parts.append(caption(_LEFT - 8, _TOP / 2, "fault"))
    step = 10 ** len(str(len(values) // 20)) if len(values) > 20 else 1
    parts += [
        caption(x_of(i), _HEIGHT - 8, i + 1, "middle") for i in range(step - 1, len(values), step)
    ]
    parts += [rule(y_of(limit), "limit"), caption(_LEFT + 4, y_of(limit) - 5, label, "start")]
    points = [(x_of(index), y_of(value)) for index, value in enumerate(values)]
    parts.append(f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}"/>')
    for index, (layer, value, (x, y)) in enumerate(zip(comparison.layers, values, points)):
        kind = "bad" if layer.problem(comparison.tolerance) else "cpu" * (layer.place == "cpu")
        hint = escaped(f"{layer.name}: {layer.fault if value is None else format(value, '.3g')}")
        dot = f'<circle class="{kind}" cx="{x:.1f}" cy="{y:.1f}" r="3.5"><title>{hint}</title>'
        parts.append(f'<a href="#layer{index + 1}">{dot}</circle></a>')
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>'


def _warnings(comparison: Comparison) -> str:
    items = [
        f'<li>{escaped(warning)}<p class="faint">{escaped(", ".join(names))}</p></li>'
        for warning, names in comparison.warnings().items()
    ]
    return f"<h2>Where a board would differ</h2><ul>{''.join(items)}</ul>" if items else ""


def _table(layers: Sequence[LayerDifference], tolerance: float, anchor: str) -> str:
    rows = ["<tr>" + "".join(f"<th>{heading}</th>" for heading in HEADINGS) + "</tr>"]
    for number, layer in enumerate(layers, start=1):
        kind = ' class="bad"' if layer.problem(tolerance) else ""
        row = "".join(f"<td>{escaped(cell)}</td>" for cell in cells(layer, tolerance))
        rows.append(f'<tr id="{anchor}{number}"{kind}>{row}</tr>')
    return '<div class="scroll"><table>\n' + "\n".join(rows) + "\n</table></div>"
