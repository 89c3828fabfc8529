"""What a record holds of a generated answer: text, a table or LaTeX, and why it ended."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence

from oarlock.frontends.transformers.prompts import FEWEST_REPEATS, LONGEST_CYCLE, TokenFacts
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.otsl import otsl_cells
from oarlock.pipeline.postprocessing.table_grid import html_rows, text_grid

# The model sets formulas in \( \) or \[ \]. Its two groups are for the two.
LATEX = re.compile(r"(?<!\\)\\(?:\((.+?)(?<!\\)\\\)|\[(.+?)(?<!\\)\\\])", re.DOTALL)
_WARNINGS = {
    "length": "the model was stopped at `max_new_tokens=`, so text may be missing",
    "repetition": "the model was stopped because it repeated itself, so text may be missing",
}


def finished(row: Sequence[int], facts: TokenFacts, repetition_limit: int) -> tuple[list[int], str]:
    """A row of the model's output up to where it ended, and why. A cycle is kept once.

    It finds a cycle just where generation does, since padding alone does not show that place.
    """
    runs = [0] * (LONGEST_CYCLE + 1)
    for count, token in enumerate(row):
        if token in facts.ends:
            return list(row[:count]), "stop"
        for cycle in range(1, min(count, LONGEST_CYCLE) + 1):
            runs[cycle] = runs[cycle] + 1 if token == row[count - cycle] else 0
            if runs[cycle] >= max(repetition_limit, FEWEST_REPEATS * cycle):
                return list(row[: count + 1 - runs[cycle]]), "repetition"
    return list(row), "length"


def answer(text: str, task: str, reason: str) -> Decoded:
    found = _BY_TASK.get(task, _plain)(text.strip()) | {"finish_reason": reason}
    return found | {"warning": _WARNINGS[reason]} if reason in _WARNINGS else found


def _plain(text: str) -> Decoded:
    return {"text": text}


def _table(otsl: str) -> Decoded:
    cells = otsl_cells(otsl)
    rows = text_grid(cells) if cells else []
    return {
        "text": "\n".join(" ".join(filter(None, row)) for row in rows),
        "html": f"<table>{''.join(html_rows(cells, html.escape))}</table>",
        "cells": cells,
    }


def _formula(text: str) -> Decoded:
    """Without its delimiters. Several formulas are set one above the other."""
    parts = filter(None, (part and part.strip() for part in LATEX.split(text)))
    lines = [re.sub(r"(?s)^(\$\$?)([^$]+)\1$|^\\[\[(]", r"\2", part).strip() for part in parts]
    latex = r" \\ ".join(lines)
    latex = rf"\begin{{gathered}} {latex} \end{{gathered}}" if len(lines) > 1 else latex
    return {"text": latex, "latex": latex}


_BY_TASK: dict[str, Callable[[str], Decoded]] = {"table": _table, "formula": _formula}
