"""The text that a page has already. An earlier OCR's is replaced, and any other is not doubled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pikepdf
from rapidfuzz.distance import Indel

from oarlock.pipeline.inputs.pdf.characters import Characters
from oarlock.pipeline.outputs.exports.pdf.streams import compressed
from oarlock.pipeline.postprocessing import Decoded

_SHOWS = ("Tj", "TJ", "'", '"')
_INVISIBLE = 3
_LEAST_SIMILARITY = 0.5


def without_doubles(lines: Sequence[Decoded], own: Characters) -> list[Decoded]:
    """Those for whose place the page has no text, or only text in a broken encoding."""
    return [line for line in lines if not (len(own) and _is_there(line, own))]


def _is_there(line: Decoded, own: Characters) -> bool:
    first, second, _, fourth = np.array(line["corners"]) @ (1, 1j)
    if not (side := second - first):
        return False
    places, height = (own.centers - first) / side, ((fourth - first) / side).imag
    is_inside = (abs(places.real - 0.5) < 0.5) & (abs(places.imag - height / 2) < abs(height) / 2)
    stated = "".join(map(chr, own.codes[is_inside].tolist())).lower()
    read = "".join(line["text"].lower().split())
    similarities = (Indel.normalized_similarity(text, read) for text in (stated, stated[::-1]))
    return max(similarities) >= _LEAST_SIMILARITY


def remove_invisible_text(file: pikepdf.Pdf, page: pikepdf.Page) -> None:
    if (content := _visible_part(file, page, page.obj.get("/Resources", {}), 0, set())) is not None:
        page.obj.Contents = compressed(file, content)


def _visible_part(
    file: pikepdf.Pdf, owner: Any, resources: Any, mode: int, seen: set[tuple[int, int]]
) -> bytes | None:
    """A page's or a form's content without its invisible text, or None if it has none."""
    instructions = list(pikepdf.parse_content_stream(owner))
    saved, dropped = [], set[int]()
    shows: dict[int, int] = {}  # of this text object: each one's place, and its rendering mode
    for place, instruction in enumerate(instructions):
        operator, operands = str(instruction.operator), instruction.operands
        if operator == "q":
            saved.append(mode)
        elif operator == "Q" and saved:
            mode = saved.pop()
        elif operator == "Tr" and operands:
            mode = int(operands[0])
        elif operator in _SHOWS:
            shows[place] = mode
        elif operator == "ET":
            # Beside visible text it stays, since that is placed by its widths.
            dropped.update(shows if set(shows.values()) == {_INVISIBLE} else ())
            shows = {}
        elif operator == "Do" and operands:
            form = resources.get("/XObject", {}).get(operands[0])
            if form is not None and form.get("/Subtype") == "/Form" and form.objgen not in seen:
                seen.add(form.objgen)
                inner = _visible_part(file, form, form.get("/Resources", resources), mode, seen)
                if inner is not None:
                    form.write(inner)
    if not dropped:
        return None
    kept = [each for place, each in enumerate(instructions) if place not in dropped]
    return pikepdf.unparse_content_stream(kept)
