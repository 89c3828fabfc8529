"""Tells vertical Chinese or Japanese from a page that lies on its side."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.text_boxes import cut_out
from oarlock.pipeline.preprocessing.resample import resize
from oarlock.pipeline.tasks.ocr.doubts import LOW_SCORE
from oarlock.pipeline.text import is_unspaced

_SAMPLE_LENGTH, _CELL = 16, (48, 48)


def is_vertical_writing(
    rgb: Array, words: Sequence[Decoded], read_line: Callable[[Array], Decoded]
) -> bool:
    """A column is read as a line whose characters lie on their left sides.

    Only then are they still legible when each is turned clockwise.
    """
    characters = [word for word in words if is_unspaced(word["text"][0])]
    if 2 * len(characters) <= len(words):
        return False
    boxes = np.array([each["corners"] for each in characters[:_SAMPLE_LENGTH]]) @ (1, 1j)
    centers, downs = boxes.mean(axis=1, keepdims=True), boxes[:, 3:] - boxes[:, :1]
    # A word's box fits its ink, but a character's cell is as long as the step to the next.
    pitch = np.median(abs(np.diff(centers, axis=0))) if len(boxes) > 1 else abs(downs[0, 0])
    alongs = -1j * pitch * downs / np.maximum(abs(downs), 1)
    outlines = centers + (alongs * (-1, 1, 1, -1) + downs * (-1, -1, 1, 1)) / 2
    cells = [
        cut_out(rgb, np.c_[each.real, each.imag].tolist(), turn_tall=False) for each in outlines
    ]
    reading = read_line(np.hstack([resize(np.rot90(cell, -1), _CELL) for cell in cells]))
    return bool(reading["score"] >= LOW_SCORE and 2 * len(reading["text"]) > len(cells))
