"""Matmul, by a weight that is packed once or by another activation."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.op import Op
from oarlock.core.ops.block_matmul import BlockMatMul
from oarlock.core.ops.integer import IntegerMatMul
from oarlock.core.ops.linear import Linear
from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import BFLOAT16, FLOAT32, DType, TensorType
from oarlock.engines.native.base.dtypes import INT8, UINT8
from oarlock.engines.native.base.sizes import ceil_div, round_up
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import adjacent, copy
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.gemm.blockwise import pack_blocks
from oarlock.engines.native.kernels.gemm.choice import GemmShape
from oarlock.engines.native.kernels.gemm.dots import FMA
from oarlock.engines.native.kernels.gemm.interleave import interleave
from oarlock.engines.native.kernels.gemm.launch import launch_gemm
from oarlock.engines.native.kernels.gemm.panels import Panels
from oarlock.engines.native.kernels.gemm.vector import gemv_microkernel
from oarlock.engines.native.kernels.padding import padded
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, Setup, serves
from oarlock.engines.native.selection.layers import (
    GemmLayer,
    has_kernels,
    shifted,
    zero_points,
)


@serves(MatMul, IntegerMatMul)
class WeightedLauncher(Launcher):
    fuses = takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        return _is_weight(operands[1]) and has_kernels(op, *operands)

    def __init__(self, op: Op, operands: Sequence[TensorType], setup: Setup) -> None:
        super().__init__(op, operands, setup)
        assert operands[1].constant is not None
        self._layer = GemmLayer(op, operands[0].dtype, setup)
        self._panels = self._layer.pack_fastest(
            self._layer.centered(operands[1].constant)[None, None]
        )
        self.packed, self.multiplies_as = (1,), self._panels.microkernel.dot.left

    def launch(self, launches: Launches, result: LaunchOutput, a: View) -> View:
        microkernel = self._panels.microkernel
        out, epilogue = result.epilogue(range(len(result.shape)))
        a = self._layer.signed_to_suit(launches, a, microkernel)
        left = _padded_left(launches, a, microkernel.dot.terms, microkernel.dot.left)
        launch_gemm(launches, "matmul", left, self._panels, epilogue, left.rank - 1)
        return out


@serves(Linear)
class LinearLauncher(WeightedLauncher):
    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        return _is_weight(operands[1])

    def __init__(self, op: Op, operands: Sequence[TensorType], setup: Setup) -> None:
        x, weight = operands
        assert weight.constant is not None
        super().__init__(op, [x, TensorType.of(weight.constant.T)], setup)


@serves(BlockMatMul)
class BlockMatMulLauncher(Launcher):
    fuses = True

    def __init__(self, op: BlockMatMul, operands: Sequence[TensorType], setup: Setup) -> None:
        super().__init__(op, operands, setup)
        packed, scales, zeros = (x.constant for x in operands[1:])
        assert packed is not None and scales is not None and zeros is not None
        self._panels = pack_blocks(packed, scales, zeros, op.bits, setup.target, setup.store)
        self.packed = (1, 2, 3)

    def launch(self, launches: Launches, result: LaunchOutput, a: View) -> View:
        out, epilogue = result.epilogue(range(len(result.shape)))
        left = _padded_left(launches, a, self._panels.microkernel.k_step, FLOAT32)
        launch_gemm(launches, "block matmul", left, self._panels, epilogue, left.rank - 1)
        return out


def _is_weight(right: TensorType) -> bool:
    return right.constant is not None and right.rank == 2 and bool(right.size)


def _swapped(matrices: View) -> View:
    last = matrices.rank - 1
    return matrices.transposed((*range(last - 1), last, last - 1))


def _padded_left(launches: Launches, a: View, multiple: int, dtype: DType) -> View:
    """The left operand as `dtype` with contiguous rows, zero-padded to a multiple along K."""
    if multiple == 1 or a.shape[-1] % multiple == 0:
        return adjacent(launches, a, dtype)
    pads = [(0, 0)] * (a.rank - 1) + [(0, -a.shape[-1] % multiple)]
    return padded(launches, a, pads, dtype)


@serves(MatMul, IntegerMatMul)
class ActivationsLauncher(Launcher):
    fuses = takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        if _is_weight(operands[1]):
            return False
        if isinstance(op, MatMul):
            return operands[0].dtype == FLOAT32
        # Both sides are made signed, so their zero points must lie in the middle.
        return zero_points(op) == tuple(128 if x.dtype == UINT8 else 0 for x in operands)

    def __init__(self, op: Op, operands: Sequence[TensorType], setup: Setup) -> None:
        super().__init__(op, operands, setup)
        self._depth, columns = operands[1].shape[-2:]
        sizes = GemmShape(columns, 1, self._depth, is_weight=False)
        self._microkernel = GemmLayer(op, operands[0].dtype, setup).choose(sizes)
        if self._microkernel.dot.left == BFLOAT16:
            self.multiplies_as = BFLOAT16
        self._gemv = gemv_microkernel(setup.target)

    def launch(self, launches: Launches, result: LaunchOutput, a: View, b: View) -> View:
        microkernel, rows = self._microkernel, result.shape[:-1]
        out, epilogue = result.epilogue(range(len(result.shape)))
        if self._is_gemv(a, b):
            self._launch_gemv(launches, a, b, epilogue)
            return out
        if b.dtype == UINT8:
            b = shifted(launches, b, -128, INT8)
        if microkernel.dot == FMA:
            view = self._in_place(launches, b)
        else:
            view = interleave(launches, adjacent(launches, b), microkernel)
        view = view.unsqueezed(view.rank - 3).broadcast((*rows, *view.shape[-3:]))
        run = self._depth and round_up(self._depth, microkernel.k_step)
        right = Panels(view, microkernel, is_weight=False, run=run)
        if a.dtype == UINT8:
            a = shifted(launches, a, -128, microkernel.dot.left)
        left = _padded_left(launches, a, microkernel.k_step, microkernel.dot.left)
        launch_gemm(
            launches, "matmul", left.broadcast((*rows, left.shape[-1])), right, epilogue, len(rows)
        )
        return out

    def _is_gemv(self, a: View, b: View) -> bool:
        """Whether this is one row times a transposed matrix, like a query times cached keys."""
        if self._microkernel.dot != FMA or (a.dtype, b.dtype) != (FLOAT32, FLOAT32):
            return False
        is_transposed = b.strides[-2] == 1 and b.strides[-1] != 1
        return is_transposed and a.shape[-2] == 1 and a.shape[-1] % self._gemv.k_step == 0

    def _launch_gemv(self, launches: Launches, a: View, b: View, epilogue: Epilogue) -> None:
        """Swap the operands and run a GEMV, so that nothing has to be transposed."""
        *batch, _, columns = epilogue.out.shape
        depth, k_step, rows = a.shape[-1], self._gemv.k_step, (*batch, columns)
        a = adjacent(launches, a)
        panel = a.restrided(
            (*a.shape[:-1], 1, depth // k_step, k_step), (*a.strides[:-1], 0, k_step, 1)
        )
        right = Panels(
            panel.broadcast((*rows, 1, depth // k_step, k_step)), self._gemv, False, self._depth
        )
        left = _swapped(b).broadcast((*rows, depth))
        launch_gemm(launches, "matmul", left, right, epilogue.each(_swapped), len(rows))

    def _in_place(self, launches: Launches, b: View) -> View:
        """View a float32 matrix as panels, with no packing unless its last panel is partial."""
        *batch, depth, columns = b.shape
        width = self._microkernel.width
        panels = ceil_div(columns, width)
        is_plain = b.strides[-1] == 1 and b.dtype == FLOAT32
        if not (is_plain and launches.trace.attempt(lambda: columns % width == 0)):
            # The kernel reads whole panels, so the rows are given room for that.
            roomy = launches.allocate((*batch, depth, panels * width), FLOAT32)
            copy(launches, b, roomy.narrowed(b.rank - 1, 0, columns))
            b = roomy
        return b.restrided(
            (*batch, panels, depth, width), (*b.strides[:-2], width, b.strides[-2], 1)
        )
