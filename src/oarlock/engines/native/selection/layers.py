"""What convolutions and products share: a weight, its microkernel, and a left to suit both."""

from __future__ import annotations

import numpy as np

from oarlock.core.op import Op
from oarlock.core.ops.elementwise import Cast, Elementwise
from oarlock.core.ops.fused import Part
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul
from oarlock.core.types import FLOAT32, INT32, Array, DType, TensorType
from oarlock.engines.native.base.dtypes import BYTES, INT8, UINT8
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import elementwise
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.expression import Expression
from oarlock.engines.native.kernels.gemm.choice import (
    Dimensions,
    for_floats,
    for_integers,
    on_bytes,
)
from oarlock.engines.native.kernels.gemm.dots import PAIRS
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel
from oarlock.engines.native.kernels.gemm.panels import Panels, pack
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Setup


class Multiplier:
    """How one layer multiplies, be it on floats or on integers."""

    def __init__(self, op: Op, left: DType, setup: Setup) -> None:
        self.setup, self.left = setup, left
        self.is_integer = isinstance(op, IntegerConv | IntegerMatMul)
        self.zero_point, self._weight_zero_point = zero_points(op)

    def centered(self, weight: Array) -> Array:
        if not self._weight_zero_point:
            return weight
        return np.asarray(weight.astype(INT32) - self._weight_zero_point, INT8)

    def choose(self, sizes: Dimensions, groups: int = 1) -> Microkernel:
        if self.is_integer:
            return for_integers(self.setup.target, sizes, self.left)
        # A run is filled up to whole lanes from the next group, whose NaN must not spread to this.
        fills_lanes = groups == 1 or (sizes.run or 0) % 2 == 0
        return for_floats(self.setup.target, sizes, self.setup.bfloat16 and fills_lanes)

    def pack(self, matrices: Array, microkernel: Microkernel | None = None) -> Panels:
        """From [group, run, term, column]."""
        groups, runs, run, columns = matrices.shape
        microkernel = microkernel or self.choose(Dimensions(columns, runs, run), groups)
        return pack(matrices, microkernel, self.setup.store, self.fill(microkernel))

    def pack_fastest(self, matrices: Array, microkernel: Microkernel | None = None) -> Panels:
        """As `pack`, for a caller that takes whatever microkernel the panels come with."""
        groups, runs, run, columns = matrices.shape
        microkernel = microkernel or self.choose(Dimensions(columns, runs, run), groups)
        if microkernel.dot == PAIRS and self.left == UINT8:
            microkernel = on_bytes(self.setup.target, matrices) or microkernel
        return self.pack(matrices, microkernel)

    def fill(self, microkernel: Microkernel) -> int:
        """What stands for 0 in the left that the microkernel reads."""
        return self.zero_point + self._shift(microkernel)

    def signed_to_suit(self, launches: Launches, left: View, microkernel: Microkernel) -> View:
        shift = self._shift(microkernel)
        return shifted(launches, left, shift, microkernel.dot.left) if shift else left

    def _shift(self, microkernel: Microkernel) -> int:
        return {(INT8, UINT8): 128, (UINT8, INT8): -128}.get((self.left, microkernel.dot.left), 0)


def zero_points(op: Op) -> tuple[int, int]:
    return op.zero_points if isinstance(op, IntegerConv | IntegerMatMul) else (0, 0)


def has_kernels(op: Op, left: TensorType, weight: TensorType) -> bool:
    """For a layer whose weight is a constant."""
    if weight.constant is None:
        return False
    if left.dtype not in BYTES:
        return left.dtype == FLOAT32
    centered = weight.constant.astype(INT32) - zero_points(op)[1]
    return bool(centered.min(initial=0) >= -128 and centered.max(initial=0) <= 127)


def shifted(launches: Launches, x: View, amount: int, dtype: DType) -> View:
    """Integers plus an amount, as a dtype that holds the results."""
    parts = Part(Cast(INT32), (0,)), Part(Elementwise("add"), (2, 1)), Part(Cast(dtype), (3,))
    out = launches.allocate(x.shape, dtype, x.layout())
    formula = Expression(dtype, None, (x.dtype,), (INT32,), parts)
    elementwise(launches, Epilogue(formula, [out, x], [np.array(amount, INT32)]), "shift")
    return out
