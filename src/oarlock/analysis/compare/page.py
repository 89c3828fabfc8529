"""A comparison as one HTML page, with no scripts and nothing to fetch."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence

from oarlock.analysis.compare.layers import FLOAT16_MAX, Comparison, Layer
from oarlock.analysis.compare.table import HEADINGS, cells

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 1100, 250, 56, 16, 28, 28
_MOST_DECADES = 12
_STYLE = """
:root { color-scheme: light dark; --ink: #1d2430; --faint: #667085; --rule: #e1e5eb;
  --paper: #fff; --main: #1f6fb2; --cpu: #c98a00; --bad: #c62828; --bad-row: #fdecea; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --faint: #98a2b3; --rule: #303845;
  --paper: #151a21; --main: #6cb2ee; --cpu: #e9b949; --bad: #ff7b72; --bad-row: #3a1f21; } }
body { font: 14px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1200px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere; }
h1 { font-size: 1.5em; margin: 0; } h2 { font-size: 1.1em; margin: 1.6em 0 .2em; }
.faint { color: var(--faint); margin: 0; }
.verdict { border-left: 4px solid var(--main); padding: .5em 1em; font-size: 1.1em; }
.verdict.bad { border-color: var(--bad); background: var(--bad-row); }
svg { width: 100%; } svg text { fill: var(--faint); font-size: 12px; }
.grid { stroke: var(--rule); } .limit { stroke: var(--bad); stroke-dasharray: 5 4; }
polyline { fill: none; stroke: var(--faint); stroke-opacity: .5; }
circle { fill: var(--main); } circle.cpu { fill: var(--cpu); } circle.bad { fill: var(--bad); }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: 13px; overflow-wrap: normal; }
th, td { text-align: left; padding: .2em .6em; border-bottom: 1px solid var(--rule);
  font-variant-numeric: tabular-nums; unicode-bidi: isolate; }
:is(th, td):nth-child(n+4):nth-child(-n+7) { white-space: nowrap; }
:is(th, td):nth-child(n+5):nth-child(-n+7) { text-align: right; }
tr.bad { background: var(--bad-row); } tr:target { outline: 2px solid var(--main); }
"""


def render_page(comparison: Comparison, model_name: str) -> str:
    layers, tolerance = comparison.layers, comparison.tolerance
    precision = "" if comparison.precision == "float32" else f" in {comparison.precision}"
    title = _text(f"{model_name}: {comparison.engine}{precision} beside the reference engine")
    verdict = "<br>".join(map(_text, comparison.verdict()))
    magnitudes = [max(abs(layer.low or 0), abs(layer.high or 0)) for layer in layers]
    samples = f"{comparison.samples} sample{'s' * (comparison.samples != 1)}"
    has_cpu = any(layer.place == "cpu" for layer in layers)
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{_STYLE}</style>
<h1>{title}</h1>
<p class="faint">{len(layers)} layers, {samples}</p>
<p class="verdict{" bad" * bool(comparison.first_wrong)}">{verdict}</p>
<h2>Error along the network</h2>
<p class="faint">Relative L2 error. Each dot links to its layer.
Red layers go wrong{"; amber ones ran on the CPU" * has_cpu}.</p>
{_plot(comparison, [layer.error for layer in layers], tolerance, "tolerance")}
<h2>Largest magnitude</h2>
<p class="faint">Of the reference engine's values.</p>
{_plot(comparison, magnitudes, FLOAT16_MAX, "float16 limit")}
{_warnings(comparison)}
<h2>Outputs</h2>
{_table(comparison.outputs, tolerance, "output")}
<h2>Layers</h2>
{_table(layers, tolerance, "layer")}
</html>
"""


def _text(text: str) -> str:
    """Names come from strangers' files: no markup, and no invisible characters."""
    return html.escape("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))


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
        hint = _text(f"{layer.name}: {layer.fault if value is None else format(value, '.3g')}")
        dot = f'<circle class="{kind}" cx="{x:.1f}" cy="{y:.1f}" r="3.5"><title>{hint}</title>'
        parts.append(f'<a href="#layer{index + 1}">{dot}</circle></a>')
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>'


def _warnings(comparison: Comparison) -> str:
    items = [
        f'<li>{_text(warning)}<p class="faint">{_text(", ".join(names))}</p></li>'
        for warning, names in comparison.warnings().items()
    ]
    return f"<h2>Where a board would differ</h2><ul>{''.join(items)}</ul>" if items else ""


def _table(layers: Sequence[Layer], tolerance: float, anchor: str) -> str:
    rows = ["<tr>" + "".join(f"<th>{heading}</th>" for heading in HEADINGS) + "</tr>"]
    for number, layer in enumerate(layers, start=1):
        kind = ' class="bad"' if layer.problem(tolerance) else ""
        row = "".join(f"<td>{_text(cell)}</td>" for cell in cells(layer, tolerance))
        rows.append(f'<tr id="{anchor}{number}"{kind}>{row}</tr>')
    return '<div class="scroll"><table>\n' + "\n".join(rows) + "\n</table></div>"
