"""The fused epilogue: a kernel's results pass through an elementwise expression into a view.

`Epilogue` is the planner's side, `EpilogueArguments` is its encoding, and `EpilogueCursor` emits
the loads, the expression and the store.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from oarlock.core.types import Array, DType
from oarlock.engines.native.base.dtypes import holds
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import element_of
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.records import ArgumentError, Encoded, Record
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.kernels.expression import Expression, plain

# How a view lies along its last axis.
_BROADCAST, _ADJACENT, _STRIDED = range(3)


class EpilogueArguments(Record):
    expression = fields.fixed(Expression)
    views = fields.several(fields.tensor())
    scalars = fields.several(fields.scalar())
    layouts = fields.several(fields.fixed(int))
    # Whether each view is the same all along the kernel's innermost axis of pixels.
    uniform = fields.several(fields.fixed(bool))

    def cursor(self, code: Code) -> EpilogueCursor:
        """A cursor at the first element."""
        expression, stored = self.expression, [view.dtype for view in self.views]
        computed = [expression.result, *expression.tensors]
        scalars = [scalar.element for scalar in self.scalars]
        if (
            len(stored) != len(computed)
            or not all(map(holds, stored, computed))
            or len({view.rank for view in self.views}) != 1
            or scalars != [element_of(dtype) for dtype in expression.scalars]
        ):
            raise ArgumentError(
                f"views of {stored} and {len(scalars)} scalars do not suit {expression}"
            )
        return EpilogueCursor(code, self, [view.start for view in self.views])

    @property
    def shape(self) -> list[Term]:
        return self.views[0].shape


class Epilogue(NamedTuple):
    """`views` are the output, then the expression's tensors, all of one shape.

    Vectors run along the last axis.
    """

    expression: Expression
    views: Sequence[View]
    scalars: Sequence[Array] = ()

    @staticmethod
    def into(out: View, dtype: DType | None = None) -> Epilogue:
        """A plain store. `dtype` is the type of the values, if `out` stores them as another."""
        return Epilogue(plain(out.dtype if dtype is None else dtype), [out])

    @property
    def out(self) -> View:
        return self.views[0]

    def with_views(self, views: Sequence[View]) -> Epilogue:
        return Epilogue(self.expression, views, self.scalars)

    def each(self, change: Callable[[View], View]) -> Epilogue:
        return self.with_views([change(view) for view in self.views])

    def fed_by(self, values: View) -> Epilogue:
        """The same epilogue on its own, reading the kernel's results from `values`."""
        return Epilogue(
            self.expression.unanchored(), [self.out, values, *self.views[1:]], self.scalars
        )

    def encode(self, pixel_axis: int | None = None) -> Encoded:
        uniform = [pixel_axis is not None and v.strides[pixel_axis] == 0 for v in self.views[1:]]
        return EpilogueArguments.encode(
            expression=self.expression,
            views=self.views,
            scalars=self.scalars,
            layouts=[_layout(view) for view in self.views],
            uniform=[False, *uniform],
        )


def _layout(view: View) -> int:
    stride = view.strides[-1]
    if stride == 1 or view.shape[-1] == 1:
        return _ADJACENT
    return _BROADCAST if stride == 0 else _STRIDED


class EpilogueCursor:
    """A position in an epilogue's views, in generated code."""

    def __init__(
        self, code: Code, epilogue: EpilogueArguments, pointers: Sequence[Pointer]
    ) -> None:
        self._code, self._epilogue, self._pointers = code, epilogue, pointers

    @property
    def pointer(self) -> Pointer:
        """The address in the output."""
        return self._pointers[0]

    def at(self, indices: Sequence[Index], first_axis: int = 0) -> EpilogueCursor:
        moved = self
        for axis, index in enumerate(indices, first_axis):
            moved = moved._moved(axis, index, [False] * len(self._pointers))
        return moved

    def at_pixel(self, axis: int, index: Index) -> EpilogueCursor:
        """As `at`, on the axis that the epilogue was encoded for."""
        return self._moved(axis, index, self._epilogue.uniform)

    def run_of_pixels(
        self, axis: int, first: Term, count: int, last: Term | None
    ) -> list[EpilogueCursor]:
        """Cursors for `count` pixels. Those past `last` alias it, so store them in reverse."""
        if last is not None:
            return [self.at_pixel(axis, (first + i).at_most(last)) for i in range(count)]
        run = [self.at_pixel(axis, first)]
        while len(run) < count:
            run.append(run[-1].at_pixel(axis, 1))
        return run

    def _moved(self, axis: int, index: Index, stays: Sequence[bool]) -> EpilogueCursor:
        pointers = [
            pointer if still else pointer + view.strides[axis] * index
            for pointer, view, still in zip(self._pointers, self._epilogue.views, stays)
        ]
        return EpilogueCursor(self._code, self._epilogue, pointers)

    def store(self, lane: Index, value: Term | None, mask: LaneMask | None = None) -> None:
        """Apply the expression to the vector at `lane` on the last axis, and store it."""
        out, result = self.result(lane, value, mask)
        out.store(result, mask)

    def result(
        self, lane: Index, value: Term | None, mask: LaneMask | None
    ) -> tuple[Pointer, Term]:
        """The address and the value that `store` would store."""
        code, epilogue = self._code, self._epilogue
        places = []
        for pointer, view, layout in zip(self._pointers, epilogue.views, epilogue.layouts):
            if layout == _STRIDED:
                pointer += view.strides[-1] * lane
                pointer += code.integers(range(code.lanes)) * view.strides[-1].splat()
            places.append(pointer + lane if layout == _ADJACENT else pointer)
        out, *sources = places
        leaves = [
            source.get().splat() if layout == _BROADCAST else source.load(mask)
            for source, layout in zip(sources, epilogue.layouts[1:])
        ]
        leaves += [scalar.get().splat() for scalar in epilogue.scalars]
        return out, epilogue.expression.emit(value, leaves).to(out.element)


class PendingStore(NamedTuple):
    """The arguments of one `EpilogueCursor.store`."""

    place: EpilogueCursor
    lane: Index
    value: Term | None
    mask: LaneMask | None


def store_all(code: Code, stores: Sequence[PendingStore]) -> None:
    """Store in order, interleaving a few expressions at a time to hide their latency."""
    together = code.isa.vectors.registers // 8
    for start in range(0, len(stores), together):
        group = stores[start : start + together]
        results = code.interleaved(partial(x.place.result, x.lane, x.value, x.mask) for x in group)
        for (out, result), pending in zip(results, group):
            out.store(result, pending.mask)
