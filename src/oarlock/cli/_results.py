"""Results as people read them."""

from __future__ import annotations

import re
import sys

import numpy as np

from oarlock.cli._terminal import printable, say, say_table
from oarlock.core.types import Array
from oarlock.pipeline.inputs.paths import writing
from oarlock.pipeline.outputs.exports.text import page_text
from oarlock.pipeline.outputs.result_files.json_lines import as_json
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.runners.job import Result

_SHOWN_WHOLE = 8  # elements


class Printer:
    def write(self, result: Result) -> None:
        _print_result(result)

    def note_failure(self, result: Result) -> None:
        """The error itself goes to standard error."""


class _JsonPrinter(Printer):
    def write(self, result: Result) -> None:
        print(as_json(result, ascii_only=True), flush=True)


class _TextPrinter(Printer):
    def __init__(self, headed: bool) -> None:
        self._headed, self._is_first = headed, True

    def write(self, result: Result) -> None:
        text = page_text(result.record(), self._is_first, self._headed)
        self._is_first = False
        if sys.stdout.isatty():
            print("\n".join(map(printable, re.split("[\n\f]", text))), end="", flush=True)
        else:  # as `-o FILE.txt` has it, whatever the locale
            with writing("standard output"):
                sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
                sys.stdout.buffer.flush()

    def note_failure(self, result: Result) -> None:
        if result.sample.page is not None:
            self.write(result)


def choose_printer(kind: str | None, several: bool) -> Printer:
    if kind == "txt":
        return _TextPrinter(headed=several)
    return _JsonPrinter() if kind == "jsonl" else Printer()


def _print_result(result: Result) -> None:
    say(result.sample.label)
    if result.arrays:
        rows = [(name, f"{x.dtype}{list(x.shape)}", _gist(x)) for name, x in result.arrays.items()]
        say_table(rows, indent=2)
        return
    decoded = result.decoded
    if "areas" in decoded:
        say_table([(f"{a['share']:.2%}", a["label"]) for a in decoded["areas"]], ">", indent=2)
    elif "picture" not in decoded:
        say_table(_rows(decoded) or [["nothing found"]], indent=2)
    say_table([(kind, decoded[kind]) for kind in result.images], indent=2)


def _rows(decoded: Decoded) -> list[list[str]]:
    if "latex" in decoded:
        return [[decoded["latex"]]] if decoded["latex"] else []
    if "finish_reason" in decoded or (decoded.get("blocks") and not decoded["lines"]):
        return [[line] for line in (decoded.get("html") or decoded["text"]).splitlines()]
    if "vector" in decoded:
        return [[f"{len(decoded['vector'])} features", _gist(np.array(decoded["vector"]))]]
    if "share" in decoded:
        return [[f"{decoded['score']:.4f}", f"{decoded['share']:.2%} is anomalous"]]
    if "foreground" in decoded:
        return [[f"{decoded['foreground']:.2%} is foreground"]]
    if "html" in decoded:
        return [[f"{decoded['score']:.4f}", decoded["html"]]]
    lists = [decoded[key] for key in ("classes", "objects", "lines", "keypoints") if key in decoded]
    return [*map(_row, lists[0] if lists else [decoded])]


def _row(found: Decoded) -> list[str]:
    row = [f"{found['score']:.4f}", *(found[key] for key in ("label", "text") if key in found)]
    if "order" in found:
        row.insert(0, str(found["order"] or "-"))
    if "point" in found:
        row.append(f"point {found['id']}")
    place = found.get("box") or found.get("corners") or found.get("point")
    if place and "text" not in found:
        row.append(" ".join(f"{x:.0f},{y:.0f}" for x, y in np.reshape(place, (-1, 2))))
    return row


def _gist(array: Array) -> str:
    if array.size <= _SHOWN_WHOLE or array.dtype.kind == "c":
        shown = " ".join(_number(value) for value in array.ravel()[:_SHOWN_WHOLE].tolist())
        return shown + (" ..." if array.size > _SHOWN_WHOLE else "")
    with np.errstate(all="ignore"):
        figures = {"min": array.min(), "mean": array.mean(dtype=np.float64), "max": array.max()}
    gist = ", ".join(f"{name} {_number(value.item())}" for name, value in figures.items())
    if array.size == array.shape[-1]:  # one row, such as a classifier's scores
        gist += f" at {array.argmax()}"
    return gist


def _number(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4g}"
