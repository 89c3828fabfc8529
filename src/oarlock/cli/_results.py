"""Results as people read them."""

from __future__ import annotations

import numpy as np

from oarlock.cli._terminal import say, say_table
from oarlock.core.types import Array
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.runners.job import Result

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
    elif "picture" not in decoded:
        say_table(_rows(decoded) or [["nothing found"]], indent=2)
    say_table([(kind, decoded[kind]) for kind in result.images], indent=2)


def _rows(decoded: Decoded) -> list[list[str]]:
    if "latex" in decoded:
        return [[decoded["latex"]]] if decoded["latex"] else []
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
