"""Row-wise IfElse: a mask splits the batch, and the two sides' results are merged in order."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import CumSum
from oarlock.core.types import BOOL, INT64
from oarlock.errors import ModelError
from oarlock.frontends.common import ragged
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import ragged_inputs
from oarlock.frontends.paddle.guards import readable
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.regions.branch import choose
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.concat import join_tensors


def _mask(op: PaddleOp, g: Builder) -> Value:
    mask = op.input("mask")
    if mask.dtype != BOOL:
        raise ModelError(f"Mask holds one bool for each row, got {mask.type}")
    return g.reshape(mask, [g.dim(mask, 0)], zero_copies=False)


@lowers("split_lod_tensor", outputs=["OutTrue", "OutFalse"])
def split_rows(op: PaddleOp, g: Builder) -> tuple[LodValue, LodValue]:
    level = op.attr("level", 0)
    x = ragged_inputs.ragged_input(op, "x", level and level + 1)
    x, mask = x._replace(lod=x.lod[level:]), _mask(op, g)
    message = f"Mask needs one entry for each {'sequence' if x.lod else 'row'} of X"
    mask = ragged.require_equal(g, mask, g.dim(mask, 0), ragged.item_count(g, x), message)
    true, false = (ragged.where_true(g, side) for side in (mask, g.apply("not", mask)))
    return ragged.take(g, x, true), ragged.take(g, x, false)


@lowers("merge_lod_tensor", "merge_lod_tensor_infer")
def merge_rows(op: PaddleOp, g: Builder) -> LodValue:
    level, mask = op.attr("level", 0), _mask(op, g)
    outer_lod = ragged_inputs.ragged_input(op, "x", level).lod[:level]
    names = [name for slot in ("in_true", "in_false") for name in op.names(slot)]
    if len(names) != 2:
        raise ModelError(f"InTrue and InFalse take one tensor each, got {names}")
    sides = {name: op.scope.variable(name) for name in names}
    count = g.dim(mask, 0)

    def side(name: str) -> LodValue | None:
        tensor = sides[name]
        return tensor and readable(g, name, tensor)

    def alone(name: str) -> LodValue | None:
        tensor = side(name)
        return tensor and ragged.take(g, tensor, ragged.count_up(g, count))

    def interleaved() -> LodValue | None:
        true, false = map(side, names)
        if true is None or false is None:
            return None
        if len(true.lod) != len(false.lod):
            raise ModelError(f"the sides have {len(true.lod)} and {len(false.lod)} levels of LoD")
        first_false = ragged.item_count(g, true)
        enough = g.apply("less_equal", ragged.count_true(g, mask), first_false)
        trues_so_far = g.emit(CumSum(0), g.cast(mask, INT64))
        falses_before = g.sub(ragged.count_up(g, count), trues_so_far)
        indices = g.where(mask, g.sub(trues_so_far, 1), g.add(first_false, falses_before))
        indices = require(g, indices, enough, "the true side gave fewer rows than it was given")
        return ragged.take(g, join_tensors(g, [true, false], 0), indices)

    def not_all_true() -> LodValue | None:
        return choose(g, g.reduce("any", mask), interleaved, lambda: alone(names[1]))

    merged = choose(g, g.reduce("all", mask), lambda: alone(names[0]), not_all_true)
    if merged is None:
        raise ModelError("nothing has written either side")
    return merged._replace(lod=outer_lod + merged.lod)
