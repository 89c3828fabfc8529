"""Resamples an image outside any plan, for the pipeline's preprocessing."""

from __future__ import annotations

import operator
from functools import reduce

import numpy as np

from oarlock.core.types import FLOAT32, INT32, INT64, Array
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I32, U8
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term

FIXED_POINT_ONE = 1 << 11
_UINT8 = np.dtype(np.uint8)

# For each pixel along one axis of the result: the places that it reads, and their weights.
AxisTaps = tuple[Array, Array]


class _ImageResize(Record):
    image = fields.pointer(_UINT8, FLOAT32)
    rows = fields.pointer(INT64)  # [row, tap], as offsets into the image
    row_weights = fields.pointer(INT32, FLOAT32)
    columns = fields.pointer(INT64)
    column_weights = fields.pointer(INT32, FLOAT32)
    out = fields.tensor(_UINT8, FLOAT32, rank=3)
    taps = fields.fixed(int)
    channels = fields.fixed(int)


def resample_image(image: Array, rows: AxisTaps, columns: AxisTaps) -> Array:
    """Of uint8 or float32 [height, width, channels]. A place outside it reads the edge.

    Weights are float32, or for a uint8 image they may be int32 with `FIXED_POINT_ONE` for 1.
    """
    image = np.ascontiguousarray(image)
    height, width, channels = image.shape
    out = np.empty((len(rows[0]), len(columns[0]), channels), image.dtype)
    arrays = {
        "image": image,
        "rows": rows[0].clip(0, height - 1).astype(INT64) * (width * channels),
        "row_weights": rows[1],
        "columns": columns[0].clip(0, width - 1).astype(INT64) * channels,
        "column_weights": columns[1],
        "out": out,
    }
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    views = {name: View.over(array) for name, array in arrays.items()}
    call = _resize(**views, taps=rows[0].shape[1], channels=channels)
    call.run_now(current_target().isa, units=len(out))
    return out


@kernel(_ImageResize)
def _resize(code: KernelCode, args: _ImageResize) -> None:
    taps, element = range(args.taps), args.row_weights.element
    for y in code.units():
        lines = [args.image + (args.rows + (y * args.taps + i)).get() for i in taps]
        downs = [(args.row_weights + (y * args.taps + i)).get() for i in taps]
        for x in code.range(0, args.out.shape[1]):
            places = [(args.columns + (x * args.taps + i)).get() for i in taps]
            weights = [(args.column_weights + (x * args.taps + i)).get() for i in taps]
            for channel in range(args.channels):
                levels = [[(each + at + channel).get() for at in places] for each in lines]
                across = [_sum([a.to(element) * b for a, b in zip(n, weights)]) for n in levels]
                (args.out.at(y, x) + channel).set(_blend(across, downs, args.out.dtype == _UINT8))


def _blend(lines: list[Term], weights: list[Term], to_bytes: bool) -> Term:
    if lines[0].element == F32:
        total = _sum([line * weight for line, weight in zip(lines, weights)])
        return (total + 0.5).at_least(0).at_most(255).to(I32).to(U8) if to_bytes else total
    # OpenCV drops these bits, so as to work in 16-bit lanes.
    total = _sum([(line >> 4) * weight >> 16 for line, weight in zip(lines, weights)])
    return (total + 2 >> 2).to(U8)


def _sum(terms: list[Term]) -> Term:
    return reduce(operator.add, terms)
