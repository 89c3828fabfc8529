"""Where a kernel's results go: through a fused elementwise formula, into a view."""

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
    formula = fields.fixed(Expression)
    views = fields.several(fields.tensor())
    scalars = fields.several(fields.scalar())
    layouts = fields.several(fields.fixed(int))
    # Whether each view is the same all along the kernel's innermost axis of pixels.
    uniform = fields.several(fields.fixed(bool))

    def cursor(self, code: Code) -> EpilogueCursor:
        """At the start."""
        formula, stored = self.formula, [view.dtype for view in self.views]
        computed = [formula.result, *formula.tensors]
        scalars = [scalar.element for scalar in self.scalars]
        if (
            len(stored) != len(computed)
            or not all(map(holds, stored, computed))
            or len({view.rank for view in self.views}) != 1
            or scalars != [element_of(dtype) for dtype in formula.scalars]
        ):
            raise ArgumentError(
                f"views of {stored} and {len(scalars)} scalars do not suit {formula}"
            )
        return EpilogueCursor(code, self, [view.start for view in self.views])

    @property
    def shape(self) -> list[Term]:
        return self.views[0].shape


class Epilogue(NamedTuple):
    """The output view, then the formula's tensors, all of one shape. Vectors run along its end."""

    formula: Expression
    views: Sequence[View]
    scalars: Sequence[Array] = ()

    @staticmethod
    def into(out: View, dtype: DType | None = None) -> Epilogue:
        """`dtype` is that of the values, if `out` stores them as another."""
        return Epilogue(plain(out.dtype if dtype is None else dtype), [out])

    @property
    def out(self) -> View:
        return self.views[0]

    def with_views(self, views: Sequence[View]) -> Epilogue:
        return Epilogue(self.formula, views, self.scalars)

    def each(self, change: Callable[[View], View]) -> Epilogue:
        return self.with_views([change(view) for view in self.views])

    def fed_by(self, values: View) -> Epilogue:
        return Epilogue(
            self.formula.unanchored(), [self.out, values, *self.views[1:]], self.scalars
        )

    def encode(self, pixel_axis: int | None = None) -> Encoded:
        uniform = [pixel_axis is not None and v.strides[pixel_axis] == 0 for v in self.views[1:]]
        return EpilogueArguments.encode(
            formula=self.formula,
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
    """A place in an epilogue, in generated code."""

    def __init__(
        self, code: Code, epilogue: EpilogueArguments, pointers: Sequence[Pointer]
    ) -> None:
        self._code, self._epilogue, self._pointers = code, epilogue, pointers

    @property
    def pointer(self) -> Pointer:
        """This place in the output."""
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
        """Pixels past `last` land on it. Store in reverse order, so that it is written last."""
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
        """Run the formula for one vector, which starts at `lane` on the last axis."""
        out, result = self.result(lane, value, mask)
        out.store(result, mask)

    def result(
        self, lane: Index, value: Term | None, mask: LaneMask | None
    ) -> tuple[Pointer, Term]:
        """Where `store` would store, and what."""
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
        return out, epilogue.formula.emit(value, leaves).to(out.element)


class PendingStore(NamedTuple):
    """The arguments of one `Cursor.store`."""

    place: EpilogueCursor
    lane: Index
    value: Term | None
    mask: LaneMask | None


def store_all(code: Code, stores: Sequence[PendingStore]) -> None:
    """In order. Each step of a formula waits for the last, so those of several take turns."""
    together = code.isa.vectors.registers // 8
    for start in range(0, len(stores), together):
        group = stores[start : start + together]
        results = code.interleaved(partial(x.place.result, x.lane, x.value, x.mask) for x in group)
        for (out, result), pending in zip(results, group):
            out.store(result, pending.mask)
