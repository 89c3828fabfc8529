"""Ops that work along an axis."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.ctc import RunningSoftmax
from oarlock.core.ops.reduction import ArgReduce, LayerNorm, Reduce, Softmax
from oarlock.core.types import BOOL, FLOAT32, INT32, INT64, DType, TensorType
from oarlock.engines.native.base.sizes import product, softly_unequal
from oarlock.engines.native.base.views import View, inverse
from oarlock.engines.native.kernels.elementwise import adjacent, elementwise, packed
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.norms import layer_norm, softmax
from oarlock.engines.native.kernels.reduction import REDUCTIONS, reduce_across, reduce_last
from oarlock.engines.native.kernels.running_softmax import running_softmax
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, Setup, serves


def _ending_with(x: View, axis: int) -> list[int]:
    axis %= x.rank
    return [*(other for other in x.order() if other != axis), axis]


@serves(Softmax)
class SoftmaxLauncher(Launcher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        order = _ending_with(x, self.op.axis)
        out = result.allocate(order)
        softmax(
            launches, adjacent(launches, x.transposed(order)), out.transposed(order), self.op.log
        )
        return out


@serves(RunningSoftmax)
class RunningSoftmaxLauncher(Launcher):
    def launch(self, launches: Launches, result: LaunchOutput, logits: View, *state: View) -> View:
        out, before = result.allocate(), adjacent(launches, state[0]) if state else None
        running_softmax(launches, adjacent(launches, logits), before, out, self.op.first)
        return out


@serves(LayerNorm)
class LayerNormLauncher(Launcher):
    fuses = takes_bfloat16 = True

    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        axis = self.op.axis % x.rank
        out, epilogue = result.epilogue(range(x.rank))
        if axis == x.rank - 1:
            layer_norm(launches, adjacent(launches, x), epilogue, self.op.epsilon)
            return out
        x = packed(launches, x)
        flat = (*x.shape[:axis], product(x.shape[axis:]))
        normal = launches.allocate(flat, FLOAT32)
        layer_norm(
            launches, x.restrided(flat, normal.strides), Epilogue.into(normal), self.op.epsilon
        )
        elementwise(launches, epilogue.fed_by(normal.restrided(x.shape, x.strides)))
        return out


@serves(ArgReduce)
class ArgReduceLauncher(Launcher):
    def __init__(self, op: ArgReduce, operands: Sequence[TensorType], setup: Setup) -> None:
        super().__init__(op, operands, setup)
        self._length = operands[0].shape[op.axis]

    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        kind = f"arg {self.op.kind}"
        return _shaped(_reduce(launches, kind, x, self.op.axis, INT64, self._length), result)


@serves(Reduce)
class ReduceLauncher(Launcher):
    """One axis at a time, so that the first pass can join the strips that produce its input."""

    takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Reduce, operands: Sequence[TensorType]) -> bool:
        return op.kind in REDUCTIONS and operands[0].dtype in (FLOAT32, INT32, INT64, BOOL)

    def launch(self, launches: Launches, result: LaunchOutput, x: View) -> View:
        reduced = [axis % x.rank for axis in self.op.axes]
        for axis in reversed(x.order()):
            if axis in reduced and softly_unequal(x.shape[axis], 1):
                x = _reduce(launches, self.op.kind, x, axis, result.dtype)
        return _shaped(x, result)


def _reduce(
    launches: Launches, kind: str, x: View, axis: int, dtype: DType, fixed_length: int | None = None
) -> View:
    """Vectors run along whichever axis is adjacent in memory. The reduced axis stays, at size 1."""
    *outer, axis = order = _ending_with(x, axis)
    inner = next((a for a in outer if x.strides[a] == 1 and x.shape[a] != 1), None)
    if inner is None:
        along = adjacent(launches, x.transposed(order))
        out = launches.allocate((*along.shape[:-1], 1), dtype)
        reduce_last(launches, kind, along, out, fixed_length)
        return out.transposed(inverse(order))
    order = [*(other for other in outer if other != inner), axis, inner]
    across = x.transposed(order)
    out = launches.allocate((*across.shape[:-2], across.shape[-1]), dtype)
    reduce_across(launches, kind, across, out)
    return out.unsqueezed(len(order) - 2).transposed(inverse(order))


def _shaped(view: View, result: LaunchOutput) -> View:
    """The view less the axes of size 1 that the op drops."""
    shaped = view if view.rank == len(result.shape) else view.reshaped(result.shape)
    assert shaped is not None
    return shaped
