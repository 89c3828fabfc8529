"""The suite's results as an SVG bar chart."""

import math
from collections.abc import Sequence
from html import escape

from .report import Row

WIDTH, LEFT, RIGHT, TOP = 800, 190, 270, 68
BAR, BAR_GAP, MODEL_GAP = 15, 2, 11
COLORS = ["#1f6fb2", "#7db4e0", "#2a9d8f", "#9ad0c9"]


def bar_chart(rows: Sequence[Row], processor: str) -> str:
    """One bar for each row that has a speed-up, grouped by model, with the fastest peer at 1."""
    rows = [row for row in rows if row["Speed-up"]]
    counts = sorted({row["Threads"] for row in rows})
    colors = {count: COLORS[index % len(COLORS)] for index, count in enumerate(counts)}
    longest = math.ceil(max([2, *(row["Speed-up"] for row in rows)]))
    unit = (WIDTH - LEFT - RIGHT) / longest
    title = f"Oarlock's speed over the fastest peer's, in float32, on {processor}"
    parts = [_text(16, 26, title, size=16, weight="bold")]
    for index, (count, color) in enumerate(colors.items()):
        x = 16 + 100 * index
        parts.append(f'<rect x="{x}" y="39" width="12" height="12" fill="{color}"/>')
        parts.append(_text(x + 17, 49, f"{count} thread{'s' * (count > 1)}"))
    y, model = TOP - MODEL_GAP, None
    for row in rows:
        if row["Model"] != model:
            y, model = y + MODEL_GAP, row["Model"]
            middle = y + (BAR + BAR_GAP) * sum(other["Model"] == model for other in rows) / 2
            parts.append(_text(LEFT - 10, middle + 3, model, anchor="end"))
        length, color, peer = row["Speed-up"] * unit, colors[row["Threads"]], row["Fastest peer"]
        size = f'width="{length:.1f}" height="{BAR}"'
        parts.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{color}"/>')
        label = f"{row['Speed-up']:.2f}\u00d7: {row['Oarlock']} ms, {peer} {row[peer]} ms"
        parts.append(_text(LEFT + max(length, unit) + 6, y + 12, label, size=11))
        y += BAR + BAR_GAP
    line = f'd="M{LEFT + unit:.1f} {TOP - 6}V{y + 6}" stroke="#222" stroke-dasharray="4 3"'
    parts += [f"<path {line}/>", _text(LEFT + unit, y + 21, "fastest peer", anchor="middle")]
    height = y + 34
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        f'height="{height}" font-family="Helvetica, Arial, sans-serif" fill="#222">\n'
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _text(
    x: float, y: float, words: str, size: int = 12, weight: str = "normal", anchor: str = "start"
) -> str:
    style = f'font-size="{size}" font-weight="{weight}" text-anchor="{anchor}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'
