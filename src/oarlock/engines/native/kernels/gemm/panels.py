"""Weight packing: a GEMM's right operand, cut into panels of columns for one microkernel."""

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
    view: View  # [*batch, panel, K step, element]; a weight has no batch
    microkernel: Microkernel
    is_weight: bool
    run: int | None  # the contiguous terms of K in the left operand, if static
    # For each column, the compensation for the left operand's zero point.
    offsets: View | None = None


def pack(
    matrices: Array, microkernel: Microkernel, store: WeightStore, zero_point: int = 0
) -> Panels:
    """Pack [group, run, term, column]. Each group's panels follow those of the one before.

    Runs are padded with zeros to whole lanes, so the left operand's runs must be `Panels.run` long.
    """
    groups, _, _, columns = matrices.shape
    dot, width, k_step = microkernel.dot, microkernel.width, microkernel.k_step
    run = round_up(matrices.shape[2], dot.terms)
    k_steps = _in_k_steps(matrices, run, k_step).reshape(groups, -1, k_step, columns)
    count = ceil_div(columns, width)
    panels = store.zeros((groups, count, k_steps.shape[1], k_step * width), dot.right)
    for index in range(count):
        part = k_steps[..., index * width : (index + 1) * width]
        if part.shape[-1] < width:
            part = np.pad(part, [(0, 0)] * 3 + [(0, width - part.shape[-1])])
        arranged = microkernel.arranged(stored_as(part, dot.right))
        panels[:, index] = arranged.reshape(groups, -1, k_step * width)
    offsets = None
    if zero_point:
        totals = store.zeros((groups, count * width + ALIGNMENT), INT32)
        totals[:, :columns] = -zero_point * matrices.sum((1, 2), INT32)
        offsets = View.of(totals)
    view = View.of(panels.reshape(groups * count, -1, k_step * width))
    return Panels(view, microkernel, True, run, offsets)


def _in_k_steps(matrices: Array, run: int, k_step: int) -> Array:
    """Pad each run to whole K steps.

    A last K step that would pass the run's end is moved back to end with it. The terms that it then
    reads a second time get weights of zero.
    """
    if matrices.shape[2] < run:
        matrices = np.pad(matrices, [(0, 0), (0, 0), (0, run - matrices.shape[2]), (0, 0)])
    if run % k_step == 0:
        return matrices
    whole = run - run % k_step
    twice = np.zeros_like(matrices[:, :, : -run % k_step])
    return np.concatenate([matrices[:, :, :whole], twice, matrices[:, :, whole:]], axis=2)
