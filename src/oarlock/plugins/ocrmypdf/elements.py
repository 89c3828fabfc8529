"""A record as OCRmyPDF's tree of a page, lines and words. Points are complex numbers, x + iy."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from ocrmypdf import BoundingBox, OcrClass, OcrElement

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.tasks.ocr.blocks import is_wide

_QUARTER = np.pi / 2
_MOST_SKEW = np.radians(10)


def page_element(record: Decoded, page_number: int) -> OcrElement:
    lines = [line for line in record["lines"] if line["words"]]
    return OcrElement(
        OcrClass.PAGE,
        BoundingBox(0, 0, *record["size"]),
        children=[each for line in lines for each in _line_elements(line)],
        dpi=record["dpi"],
        page_number=page_number,
    )


def outline(found: Decoded) -> Array:
    return np.asarray(np.array(found["corners"]) @ (1, 1j))


def upright_outline(line: Decoded) -> Array:
    """From the text's own top left, which only its words' corners tell."""
    corners, word = outline(line), outline(line["words"][0])
    downward = np.roll(corners, 1) - corners
    return np.roll(corners, -np.argmin(abs(np.angle(downward * np.conj(word[3] - word[0])))))


def _line_elements(line: Decoded) -> Iterator[OcrElement]:
    """Poppler breaks words that slant, so a skewed line is set level, in steps if need be."""
    corners, words = upright_outline(line), list(_words(line))
    angle = float(np.angle(corners[1] + corners[2] - corners[0] - corners[3]))
    level = round(angle / _QUARTER) * _QUARTER
    height, slant = abs(corners[3] - corners[0]), abs(angle - level)
    if slant > _MOST_SKEW:
        yield _line_element(corners, height, angle, words)
    elif slant * abs(corners[1] - corners[0]) <= height / 2:
        yield _line_element(corners, height, level, words)
    else:
        for word in words:
            place = np.array(word.poly) @ (1, 1j)
            fits = slant * max(word.bbox.width, word.bbox.height) <= height
            yield _line_element(place, height, level if fits else angle, [word])


def _line_element(place: Array, height: float, angle: float, words: list[OcrElement]) -> OcrElement:
    # The renderer takes the font's size from how far the box reaches across the line. So a
    # slanted line's box is shrunk until that is the line's height.
    box, middle = _box(place), place.mean()
    across = box.width * abs(np.sin(angle)) + box.height * abs(np.cos(angle))
    shrunk = _box(middle + (place - middle) * height / max(across, 1))
    return OcrElement(OcrClass.LINE, shrunk, children=words, textangle=-np.degrees(angle))


def _words(line: Decoded) -> Iterator[OcrElement]:
    """The renderer chooses where spaces go, so these are shaped to get those of the line."""
    runs: list[list[Decoded]] = []  # of words with no space between them, as in Chinese
    rest = line["text"]
    for word in line["words"]:
        if not (runs and rest.startswith(word["text"])):
            runs.append([])
        runs[-1].append(word)
        rest = rest.lstrip().removeprefix(word["text"])
    for run in runs:
        text = "".join(word["text"] for word in run)
        # It puts none between wide characters, though Korean needs them.
        space = " " if run is not runs[-1] and all(map(is_wide, text)) else ""
        first, last = run[0]["corners"], run[-1]["corners"]
        corners = [first[0], last[1], last[2], first[3]]
        yield OcrElement(
            OcrClass.WORD,
            _box(np.concatenate([outline(word) for word in run])),
            poly=corners,
            text=text + space,
            confidence=min(word["score"] for word in run),
        )


def _box(points: Array) -> BoundingBox:
    x, y = points.real.tolist(), points.imag.tolist()
    return BoundingBox(min(x), min(y), max(x), max(y))
