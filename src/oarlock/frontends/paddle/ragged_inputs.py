"""Read an op's ragged inputs, and check how many levels of LoD they have."""

from __future__ import annotations

from oarlock.errors import ModelError
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp


def needs_lod(op: PaddleOp, tensor: LodValue, slot: str, depth: int = 1) -> LodValue:
    """`tensor`, which must have at least `depth` levels."""
    if len(tensor.lod) < depth:
        if tensor.origin:
            op.scope.shared.wanted_depths[tensor.origin] = depth
        raise ModelError(f"input {slot} needs {depth} or more levels of LoD, got {len(tensor.lod)}")
    return tensor


def ragged_input(op: PaddleOp, slot: str, depth: int = 1) -> LodValue:
    return needs_lod(op, op.tensor(slot), slot, depth)


def one_level(op: PaddleOp, tensor: LodValue, slot: str) -> LodValue:
    """For the ops that Paddle defines on plain sequences only, and not on nested ones."""
    if len(tensor.lod) > 1:
        raise ModelError(f"input {slot} takes one level of LoD, got {len(tensor.lod)}")
    return needs_lod(op, tensor, slot)


def sequences(op: PaddleOp, slot: str) -> LodValue:
    return one_level(op, op.tensor(slot), slot)
