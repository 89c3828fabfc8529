"""Ops that read a shape, or give the same elements another one."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import (
    INT64,
    MAX_RANK,
    UNKNOWN,
    Array,
    Dim,
    Shape,
    TensorType,
    broadcast,
    check_axes,
    differ,
    product,
    show,
)
from oarlock.errors import OperandError


def _sizes(operand: TensorType, least: int = 0) -> Shape | None:
    sizes = operand.ints()
    if sizes and (len(sizes) > MAX_RANK or any(n is not None and n < least for n in sizes)):
        raise OperandError(f"{show(sizes)} is not a valid shape")
    return sizes


@frozen
class ShapeOf(Op):
    """(x) → its dims, as int64."""

    def infer(self, x: TensorType) -> TensorType:
        if x.dims is None:
            return TensorType(INT64, (None,))
        known = np.array([UNKNOWN if n is None else n for n in x.dims], INT64)
        if None in x.dims:
            return TensorType(INT64, known.shape, partial=known)
        return TensorType.of(known)

    def compute(self, x: Array) -> Array:
        return np.array(x.shape, INT64)


@frozen
class ExpectRank(Op):
    """(x) → x, which has this rank or stops the run."""

    rank: int

    def infer(self, x: TensorType) -> TensorType:
        if x.dims is None:
            return TensorType(x.dtype, (None,) * self.rank)
        if x.rank != self.rank:
            raise OperandError(f"expected rank {self.rank}, as the file declares, got {x}")
        return TensorType(x.dtype, x.dims)

    def compute(self, x: Array) -> Array:
        return x


@frozen
class Reshape(Op):
    """(x, shape). One size may be -1. With `zero_copies`, 0 stands for x's size on that axis."""

    zero_copies: bool = True
    moves_data = True

    def infer(self, x: TensorType, shape: TensorType) -> TensorType:
        asked = _sizes(shape, least=-1)
        return TensorType(x.dtype, None if asked is None else self.resolve(x.dims, asked))

    def compute(self, x: Array, shape: Array) -> Array:
        return x.reshape([n or 0 for n in self.resolve(x.shape, tuple(shape.ravel().tolist()))])

    def resolve(self, dims: Shape | None, asked: Shape) -> Shape:
        copied = [i for i, n in enumerate(asked) if n == 0] if self.zero_copies else []
        if dims is None:
            return tuple(None if n == -1 or i in copied else n for i, n in enumerate(asked))
        misfit = asked.count(-1) > 1 or bool(copied and copied[-1] >= len(dims))
        sizes: list[Dim] = list(asked)
        if not misfit:
            # Copied axes cancel, so that an unknown or empty batch still leaves -1 solvable.
            have = product(n for i, n in enumerate(dims) if i not in copied)
            given = product(n for i, n in enumerate(asked) if i not in copied and n != -1)
            for axis in copied:
                sizes[axis] = dims[axis]
            if -1 not in asked:
                misfit = differ(product(dims), product(sizes))
            elif have is None or given is None:
                sizes[asked.index(-1)] = None
            elif given == 0:
                misfit = have != 0
                sizes[asked.index(-1)] = 0
            else:
                misfit = have % given != 0
                sizes[asked.index(-1)] = have // given
        if misfit and copied and 0 in dims:  # Paddle takes 0 as a size if x is empty.
            return Reshape(zero_copies=False).resolve(dims, asked)
        if misfit:
            raise OperandError(f"cannot reshape {show(dims)} to {show(asked)}")
        return tuple(sizes)


@frozen
class Squeeze(Op):
    """Drops `axes`, which must have size 1; with None, every axis that has size 1 in this run."""

    axes: tuple[int, ...] | None
    moves_data = True

    def infer(self, x: TensorType) -> TensorType:
        if x.dims is None or (self.axes is None and None in x.dims):
            return TensorType(x.dtype, None)
        if self.axes is None:
            return TensorType(x.dtype, tuple(n for n in x.dims if n != 1))
        axes = check_axes(self.axes, x.rank)
        if any(differ(x.dims[axis], 1) for axis in axes):
            raise OperandError(f"expected size 1 on axes {list(axes)}, got {x}")
        return TensorType(x.dtype, tuple(n for i, n in enumerate(x.dims) if i not in axes))

    def compute(self, x: Array) -> Array:
        return x.squeeze(self.axes)


@frozen
class Unsqueeze(Op):
    """Adds axes of size 1; `axes` count in the result."""

    axes: tuple[int, ...]
    moves_data = True

    def infer(self, x: TensorType) -> TensorType:
        if x.dims is None:
            return TensorType(x.dtype, None)
        dims = list(x.dims)
        for axis in sorted(check_axes(self.axes, x.rank + len(self.axes))):
            dims.insert(axis, 1)
        if len(dims) > MAX_RANK:
            raise OperandError(f"rank {len(dims)} is above the limit of {MAX_RANK}")
        return TensorType(x.dtype, tuple(dims))

    def compute(self, x: Array) -> Array:
        return np.expand_dims(x, self.axes)


@frozen
class Transpose(Op):
    perm: tuple[int, ...]
    moves_data = True

    def infer(self, x: TensorType) -> TensorType:
        if sorted(self.perm) != list(range(x.rank)):
            raise OperandError(f"{list(self.perm)} is not an order for the axes of {x}")
        return TensorType(x.dtype, tuple(x.shape[axis] for axis in self.perm))

    def compute(self, x: Array) -> Array:
        return x.transpose(self.perm)


@frozen
class Expand(Op):
    """(x, shape) → x broadcast against a tensor of that shape."""

    def infer(self, x: TensorType, shape: TensorType) -> TensorType:
        sizes = _sizes(shape)
        if sizes is None or x.dims is None:
            return TensorType(x.dtype, None)
        return TensorType(x.dtype, broadcast(x.dims, sizes))

    def compute(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.ravel().tolist())))


@frozen
class Tile(Op):
    """(x, repeats), with one count for each axis."""

    def infer(self, x: TensorType, repeats: TensorType) -> TensorType:
        counts = _sizes(repeats)
        if counts is None:
            return TensorType(x.dtype, (None,) * x.rank)
        if len(counts) != x.rank:
            raise OperandError(f"expected {x.rank} repeat counts for {x}, got {show(counts)}")
        return TensorType(x.dtype, tuple(map(product, zip(x.shape, counts))))

    def compute(self, x: Array, repeats: Array) -> Array:
        return np.tile(x, repeats.ravel().tolist())
