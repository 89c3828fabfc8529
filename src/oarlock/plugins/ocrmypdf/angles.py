"""How a page lies, for `--deskew` and `--rotate-pages`, at less cost than recognizing all of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.text_boxes import cut_out
from oarlock.pipeline.tasks.ocr.doubts import LOW_SCORE
from oarlock.pipeline.tasks.ocr.skew import weighted_quantile
from oarlock.pipeline.tasks.ocr.vertical import is_vertical_writing
from oarlock.pipeline.tasks.orientation import lie_sideways
from oarlock.plugins.ocrmypdf.elements import outline, upright_outline
from oarlock.plugins.ocrmypdf.models import SharedPipelines

_LONG = 5  # in heights. The outline of a shorter line is level even when the page is not.
_FEWEST_LINES = 2  # one alone may be a stamp
_AGREEMENT = 2  # degrees
_SAMPLE_LINES, _SAMPLE_LENGTH = 6, 16  # the length is in heights
_LINE_HEIGHT = 48


def page_skew(lines: Sequence[Decoded]) -> float:
    """Degrees clockwise from the nearest axis, or 0 unless most of the long lines agree."""
    corners = np.array([outline(line) for line in lines]).reshape(-1, 4)
    sides = corners[:, [1, 3]] - corners[:, :1]
    along = sides[abs(sides) >= _LONG * abs(sides[:, ::-1])]
    if not len(along):
        return 0
    angles = (np.angle(along, deg=True) + 45) % 90 - 45
    weights = abs(along) ** 2
    agree = abs(angles - weighted_quantile(angles, weights, 0.5)) <= _AGREEMENT
    if agree.sum() < _FEWEST_LINES or 2 * weights[agree].sum() <= weights.sum():
        return 0
    return weighted_quantile(angles[agree], weights[agree], 0.5)


def page_orientation(pipelines: SharedPipelines, rgb: Array) -> tuple[int, float]:
    """How far clockwise it lies, and by how many legible characters that beats the other way up."""
    found = pipelines.find_lines(rgb)
    turns = int(lie_sideways(found))
    strips = [np.rot90(cut_out(rgb, line["corners"], turn_tall=False), turns) for line in found]
    strips = sorted((s for s in strips if s.shape[1] > len(s)), key=lambda s: -s.shape[1])
    if not strips:
        return 0, 0
    sheet = _sheet(strips[:_SAMPLE_LINES])
    lines = [line for line in pipelines.read_page(sheet)["lines"] if line["score"] >= LOW_SCORE]
    margin = sum(_upright_characters(line) for line in lines if line["words"])
    if not margin:
        return 0, 0
    turns += 2 * (margin < 0)
    words = [word for line in lines for word in line["words"]]
    turns -= is_vertical_writing(sheet, words, pipelines.read_line)
    return 90 * turns % 360, abs(margin)


def _sheet(strips: Sequence[Array]) -> Array:
    """The starts of lines, one under another."""
    size = _LINE_HEIGHT
    sheet = Image.new("RGB", ((_SAMPLE_LENGTH + 2) * size, (2 * len(strips) + 1) * size), "white")
    for row, strip in enumerate(strips):
        start = Image.fromarray(strip[:, : _SAMPLE_LENGTH * len(strip)])
        scaled = start.resize((start.width * size // start.height, size))
        sheet.paste(scaled, (size, (2 * row + 1) * size))
    return np.asarray(sheet)


def _upright_characters(line: Decoded) -> int:
    """Negative if it is upside down."""
    corners = upright_outline(line)
    return len(line["text"]) * round(float(np.cos(np.angle(corners[1] - corners[0]))))
