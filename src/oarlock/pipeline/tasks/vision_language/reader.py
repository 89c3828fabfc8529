"""From an image to an answer, and from a page to its blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oarlock.core.types import Array
from oarlock.pipeline.direction import runs_right_to_left
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.joining import ends_sentence
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.generated import LATEX
from oarlock.pipeline.preprocessing.patches import MOST_ELONGATED
from oarlock.pipeline.tasks.ocr.ink import Area
from oarlock.pipeline.tasks.stages import Predictors, Stage
from oarlock.pipeline.tasks.structure.arrangement import BESIDE_THE_TEXT
from oarlock.pipeline.tasks.structure.headings import section_level
from oarlock.pipeline.tasks.structure.regions import PageRegion
from oarlock.pipeline.tasks.structure.rows import BULLETS
from oarlock.pipeline.tasks.vision_language.asking import ask
from oarlock.pipeline.tasks.vision_language.regions import by_columns, page_regions

_ROOM = 0.002  # of the page's longer side, since a region's box often grazes its letters
_OWN_PROMPTS = ("table", "formula")
_OWN_TYPES = (*_OWN_PROMPTS, "figure", "caption", "note", "header", "footer")


@dataclass(frozen=True)
class ReadImage:
    """Takes the whole image for one region."""

    stage: Stage
    blocks: bool

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        processor = self.stage.processor
        assert processor is not None
        (found,) = ask(predictors, self.stage, [processor.question(page.rgb)])
        if not self.blocks:
            return found
        block = _block(PageRegion(processor.task, np.array([0, 0, *page.size])), found)
        return found | {"lines": [], "blocks": [block]}


@dataclass(frozen=True)
class ReadRegions:
    stage: Stage
    layout: Stage

    def __call__(self, predictors: Predictors, page: Page) -> Decoded:
        processor = self.stage.processor
        assert processor is not None
        objects = predictors.predict(self.layout, page.rgb)["objects"]
        regions = page_regions(objects, page.rgb)
        read = [each for each in regions if each.kind != "figure"]
        questions = [
            processor.question(
                _pixels(page.rgb, each, regions), each.kind if each.kind in _OWN_PROMPTS else "text"
            )
            for each in read
        ]
        answers = dict(zip(read, ask(predictors, self.stage, questions)))
        blocks = [_block(each, answers.get(each, {"text": ""})) for each in regions]
        blocks = [e for e in blocks if e["text"] or e["type"] in ("figure", *_OWN_PROMPTS)]
        if not (objects and "order" in objects[0]):
            blocks = _in_order(blocks)
        _link([block for block in blocks if block["type"] not in BESIDE_THE_TEXT])
        text = "\n".join(block["text"] for block in blocks if block["text"])
        record = {"text": text, "lines": [], "blocks": blocks}
        warnings = [
            f"in the region at {','.join(map(str, region.box[:2]))}, {found['warning']}"
            for region, found in answers.items()
            if "warning" in found
        ]
        return record | {"warning": "; ".join(warnings)} if warnings else record


def _in_order(blocks: Sequence[Decoded]) -> list[Decoded]:
    """A page's number may stand in the gutter, so the margins are ordered apart from the body."""
    is_mirrored, ordered = runs_right_to_left(block["text"] for block in blocks), list[Decoded]()
    parts = [{"header": 0, "footer": 2}.get(block["type"], 1) for block in blocks]
    for part in sorted(set(parts)):
        own = [block for block, its in zip(blocks, parts) if its == part]
        boxes = np.array([block["box"] for block in own])
        boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) if is_mirrored else boxes
        ordered += [own[number] for number in by_columns(boxes)]
    return ordered


def _pixels(rgb: Array, region: PageRegion, regions: Sequence[PageRegion]) -> Array:
    """What other regions read is painted out, so that no text comes twice."""
    area = Area(*region.box.tolist()).grown(int(_ROOM * max(rgb.shape)), rgb)
    pixels = area.of(rgb).copy()
    paper = np.median(pixels[::4, ::4], axis=(0, 1)).astype(np.uint8)
    for other in regions:
        is_read_apart = other.kind == "table" != region.kind or region.kind == "missed"
        if is_read_apart and other is not region:
            left, top, right, bottom = (other.box - np.tile(area[:2], 2)).clip(0)
            pixels[top:bottom, left:right] = paper
    shortest = -(-max(pixels.shape[:2]) // MOST_ELONGATED)
    pads = [(0, max(shortest - side, 0)) for side in pixels.shape[:2]]
    return np.pad(pixels, [*pads, (0, 0)], "edge")


def _block(region: PageRegion, found: Decoded) -> Decoded:
    kind, text = region.kind, found["text"]
    block: Decoded = {"type": kind, "box": region.box.tolist(), "text": text, "lines": []}
    if kind in ("title", "heading"):
        block |= {"type": "heading", "level": 1 if kind == "title" else section_level(text) or 2}
    elif kind not in _OWN_TYPES:
        is_item = bool(text) and text[0] in BULLETS
        block["type"] = "row" if "\n" in text else "list_item" if is_item else "paragraph"
    if kind != "formula" and LATEX.search(text):
        block["has_latex"] = True
    return block | {key: found[key] for key in ("cells", "latex", "finish_reason") if key in found}


def _link(body: Sequence[Decoded]) -> None:
    """A paragraph that stops in mid-sentence runs on into one that starts with a small letter."""

    def is_open(block: Decoded) -> bool:
        return block["type"] == "paragraph" and not ends_sentence(block["text"])

    def is_sequel(block: Decoded) -> bool:
        return block["type"] == "paragraph" and bool(block["text"][:1].islower())

    for block, following in pairwise(body):
        if is_open(block) and is_sequel(following):
            block["runs_on"] = following["continues"] = True
    if body and is_sequel(body[0]):
        body[0]["continues"] = True
    if body and is_open(body[-1]):
        body[-1]["runs_on"] = True
