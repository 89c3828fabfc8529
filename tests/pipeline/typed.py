"""Pages whose lines are typed in, as OCR would give them, and their exports."""

import io
import re

import numpy as np

from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.outputs.exports import FORMATS
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.tasks.orientation import turned_back
from oarlock.pipeline.tasks.structure.reader import ReadBlocks

LETTER, HEIGHT, STEP = 10, 24, 26
SIZE = 1000, 1000


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def line(text, left, top, scale=1):
    """Each letter is equally wide, and a Chinese one twice that."""
    xs = left + np.cumsum([0, *(scale * LETTER * (1 + (c > "\u2e80")) for c in text)])
    xs, bottom = xs.tolist(), top + scale * HEIGHT
    words = [
        {"text": w[0], "score": 0.9, "corners": corners(xs[w.start()], top, xs[w.end()], bottom)}
        for w in re.finditer("[\u2e80-\uffff]|[^ \u2e80-\uffff]+", text)
    ]
    place = corners(xs[0], top, xs[-1], bottom)
    return {"text": " ".join(text.split()), "score": 0.9, "corners": place, "words": words}


def column(text, left=50, top=250):
    """Three spaces part two lines of a row."""
    return [
        line(part[0], left + LETTER * part.start(), top + STEP * number)
        for number, row in enumerate(text.split("\n"))
        for part in re.finditer(r"\S+(?: {1,2}\S+)*", row)
    ]


class _Reader:
    order = "auto"

    def __init__(self, record):
        self._record = record

    def __call__(self, predictors, page):
        return self._record


class _Models:
    """A stage is its own result."""

    def predict(self, stage, rgb):
        return stage


def read(lines, regions=None, is_ordered=False, turns=0, **stages):
    """The page's record. A region is its label and its box."""
    if regions is not None:
        order = {"order": None} if is_ordered else {}
        stages["layout"] = {"objects": [{"label": k, "box": box, **order} for k, box in regions]}
    page = Page(np.zeros((*SIZE, 3), np.uint8))
    record = turned_back({"text": "", "lines": lines}, page.rgb, turns)
    return {"size": list(SIZE)} | ReadBlocks(_Reader(record), True, **stages)(_Models(), page)


def export(name, *records, source=b"", label="scan.pdf", several=False):
    """The records are the pages of one document."""
    numbered = [{"page": number} | record for number, record in enumerate(records, 1)]
    target = ExportTarget(io.BytesIO(), has_several=several)
    FORMATS[name].write([OcrDocument(label, source, Decoding(), lambda: iter(numbered))], target)
    return target.stream.getvalue().decode()
