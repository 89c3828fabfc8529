"""The right-hand side of a product, cut into panels of columns for one microkernel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.core.types import INT32, Array
from oarlock.engines.native.base.dtypes import stored_as
from oarlock.engines.native.base.memory import ALIGNMENT, WeightStore
from oarlock.engines.native.base.sizes import ceil_div, round_up
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel


class Panels(NamedTuple):
    view: View  # [*batch, panel, bite, element]; a weight has no batch
    microkernel: Microkernel
    is_weight: bool
    run: int | None  # how many terms lie side by side on the left, if that never varies
    # For each column, what takes the left's zero point out of its sum.
    offsets: View | None = None


def pack(
    matrices: Array, microkernel: Microkernel, store: WeightStore, zero_point: int = 0
) -> Panels:
    """From [group, run, term, column]. Each group's panels follow those of the one before.

    Runs are filled up with zeros to whole lanes, so the left's must be as long as the result says.
    """
    groups, _, _, columns = matrices.shape
    dot, width, bite = microkernel.dot, microkernel.width, microkernel.bite
    run = round_up(matrices.shape[2], dot.terms)
    bites = _in_bites(matrices, run, bite).reshape(groups, -1, bite, columns)
    count = ceil_div(columns, width)
    panels = store.zeros((groups, count, bites.shape[1], bite * width), dot.right)
    for index in range(count):
        part = bites[..., index * width : (index + 1) * width]
        if part.shape[-1] < width:
            part = np.pad(part, [(0, 0)] * 3 + [(0, width - part.shape[-1])])
        arranged = microkernel.arranged(stored_as(part, dot.right))
        panels[:, index] = arranged.reshape(groups, -1, bite * width)
    offsets = None
    if zero_point:
        totals = store.zeros((groups, count * width + ALIGNMENT), INT32)
        totals[:, :columns] = -zero_point * matrices.sum((1, 2), INT32)
        offsets = View.of(totals)
    view = View.of(panels.reshape(groups * count, -1, bite * width))
    return Panels(view, microkernel, True, run, offsets)


def _in_bites(matrices: Array, run: int, bite: int) -> Array:
    """With each run as whole bites.

    A last bite that would pass the run's end is moved back to end with it. The terms that it then
    takes a second time get weights of zero.
    """
    if matrices.shape[2] < run:
        matrices = np.pad(matrices, [(0, 0), (0, 0), (0, run - matrices.shape[2]), (0, 0)])
    if run % bite == 0:
        return matrices
    whole = run - run % bite
    twice = np.zeros_like(matrices[:, :, : -run % bite])
    return np.concatenate([matrices[:, :, :whole], twice, matrices[:, :, whole:]], axis=2)
