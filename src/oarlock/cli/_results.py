"""Results as people read them."""

from __future__ import annotations

import numpy as np

from oarlock.cli._terminal import say, say_table
from oarlock.core.types import Array
from oarlock.pipeline.decode import Decoded
from oarlock.pipeline.job import Result

_SHOWN_WHOLE = 8  # elements


def print_result(result: Result) -> None:
    say(result.sample.label)
    if result.arrays:
        rows = [(name, f"{x.dtype}{list(x.shape)}", _gist(x)) for name, x in result.arrays.items()]
        say_table(rows, indent=2)
        return
    decoded = result.decoded
    if "areas" in decoded:
        say_table([(f"{a['share']:.2%}", a["label"]) for a in decoded["areas"]], ">", indent=2)
    else:
        lists = [decoded[key] for key in ("classes", "objects", "lines") if key in decoded]
        say_table([*map(_row, lists[0] if lists else [decoded])] or [["nothing found"]], indent=2)
    say_table([(kind, decoded[kind]) for kind in result.pictures], indent=2)


def _row(found: Decoded) -> list[str]:
    row = [f"{found['score']:.4f}", *(found[key] for key in ("label", "text") if key in found)]
    if "text" not in found and (place := found.get("box", found.get("corners"))):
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
