"""What convolution and matmul share: choosing a microkernel, packing, and zero points."""

from __future__ import annotations

import numpy as np

from oarlock.core.op import Op
from oarlock.core.ops.elementwise import Cast, Elementwise
from oarlock.core.ops.fused import Part
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul
from oarlock.core.types import BFLOAT16, FLOAT32, INT32, Array, DType, TensorType
from oarlock.engines.native.base.dtypes import BYTES, INT8, UINT8
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import elementwise
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.expression import Expression
from oarlock.engines.native.kernels.gemm.choice import (
    GemmShape,
    for_floats,
    for_integers,
    on_bytes,
)
from oarlock.engines.native.kernels.gemm.dots import FMA, FMA_ON_BFLOAT16, PAIRS
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel
from oarlock.engines.native.kernels.gemm.panels import Panels, pack
from oarlock.engines.native.kernels.gemm.vector import vector_microkernel
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Setup


class GemmLayer:
    """One layer's GEMM, in floats or in integers. `left` is the dtype of its activations."""

    def __init__(self, op: Op, left: DType, setup: Setup) -> None:
        self.setup, self.left = setup, left
        self.is_integer = isinstance(op, IntegerConv | IntegerMatMul)
        self.zero_point, self._weight_zero_point = zero_points(op)

    def centered(self, weight: Array) -> Array:
        """The weight minus its zero point."""
        if not self._weight_zero_point:
            return weight
        return np.asarray(weight.astype(INT32) - self._weight_zero_point, INT8)

    def choose(self, sizes: GemmShape, groups: int = 1) -> Microkernel:
        if self.is_integer:
            return for_integers(self.setup.target, sizes, self.left)
        # Padding a run to whole lanes reads into the next group, whose NaN must not spread here.
        fills_lanes = groups == 1 or (sizes.run or 0) % 2 == 0
        # In int8, a layer with weights that is still in float is sensitive. Attention is not.
        precision = self.setup.precision
        may_round = precision == "bfloat16" or (precision == "int8" and not sizes.is_weight)
        return for_floats(self.setup.target, sizes, may_round and fills_lanes)

    def pack(self, matrices: Array, microkernel: Microkernel | None = None) -> Panels:
        """Pack weights of shape [group, run, term, column]."""
        groups, runs, run, columns = matrices.shape
        microkernel = microkernel or self.choose(GemmShape(columns, runs, run), groups)
        return pack(matrices, microkernel, self.setup.store, self.fill(microkernel))

    def pack_fastest(self, matrices: Array, microkernel: Microkernel | None = None) -> Panels:
        """As `pack`, but it may switch to a faster microkernel that these weights allow."""
        groups, runs, run, columns = matrices.shape
        microkernel = microkernel or self.choose(GemmShape(columns, runs, run), groups)
        if microkernel.dot == PAIRS and self.left == UINT8:
            microkernel = on_bytes(self.setup.target, matrices) or microkernel
        elif microkernel.dot == FMA and matrices.dtype == BFLOAT16:
            microkernel = vector_microkernel(
                FMA_ON_BFLOAT16, self.setup.target, columns, runs * run
            )
        return self.pack(matrices, microkernel)

    def fill(self, microkernel: Microkernel) -> int:
        """The activations' zero point, as the microkernel sees them. Padding is filled with it."""
        return self.zero_point + self._shift(microkernel)

    def signed_to_suit(self, launches: Launches, left: View, microkernel: Microkernel) -> View:
        """Shift the activations between int8 and uint8, if the microkernel takes the other."""
        shift = self._shift(microkernel)
        return shifted(launches, left, shift, microkernel.dot.left) if shift else left

    def _shift(self, microkernel: Microkernel) -> int:
        return {(INT8, UINT8): 128, (UINT8, INT8): -128}.get((self.left, microkernel.dot.left), 0)


def zero_points(op: Op) -> tuple[int, int]:
    return op.zero_points if isinstance(op, IntegerConv | IntegerMatMul) else (0, 0)


def has_kernels(op: Op, left: TensorType, weight: TensorType) -> bool:
    """Whether the GEMM takes this layer: a constant weight, in float32 or centered in int8."""
    if weight.constant is None:
        return False
    if left.dtype not in BYTES:
        return left.dtype == FLOAT32
    zero = zero_points(op)[1]
    if (weight.dtype == INT8 and not zero) or not weight.size:
        return True
    return int(weight.constant.min()) - zero >= -128 and int(weight.constant.max()) - zero <= 127


def shifted(launches: Launches, x: View, amount: int, dtype: DType) -> View:
    """Integers plus an amount, as a dtype that holds the results."""
    parts = Part(Cast(INT32), (0,)), Part(Elementwise("add"), (2, 1)), Part(Cast(dtype), (3,))
    out = launches.allocate(x.shape, dtype, x.layout())
    expression = Expression(dtype, None, (x.dtype,), (INT32,), parts)
    elementwise(launches, Epilogue(expression, [out, x], [np.array(amount, INT32)]), "shift")
    return out
