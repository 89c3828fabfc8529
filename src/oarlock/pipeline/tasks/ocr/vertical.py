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
    cells = [cut_out(rgb, each["corners"], turn_tall=False) for each in characters[:_SAMPLE_LENGTH]]
    reading = read_line(np.hstack([resize(np.rot90(cell, -1), _CELL) for cell in cells]))
    return bool(reading["score"] >= LOW_SCORE and 2 * len(reading["text"]) > len(cells))
