"""Where a kernel's results go: through a fused elementwise formula, into a view."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from oarlock.core.ops.fused import Step
from oarlock.core.types import BOOL, FLOAT32, DType
from oarlock.engines.native.codegen import maths
from oarlock.engines.native.codegen.code import Code, Index
from oarlock.engines.native.codegen.terms import Mask, Pointer, Term, element_type
from oarlock.engines.native.plan.views import View

_BROADCAST, _ADJACENT, _STRIDED = range(3)  # how a view lies along its last axis


class Formula:
    """Operands are numbered: the kernel's own value if `anchored`, tensors, scalars, steps."""

    def __init__(
        self,
        result: DType,
        anchored: bool,
        tensors: tuple[DType, ...] = (),
        scalars: tuple[DType, ...] = (),
        steps: tuple[Step, ...] = (),
    ) -> None:
        self.result, self.anchored = result, anchored
        self.tensors, self.scalars, self.steps = tensors, scalars, steps
        self._text = repr((result, anchored, tensors, scalars, steps))

    def unanchored(self) -> Formula:
        """The same steps, with the kernel's own value read from memory as the first tensor."""
        return Formula(self.result, False, (FLOAT32, *self.tensors), self.scalars, self.steps)

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self._text == other._text


@cache
def plain(dtype: DType) -> Formula:
    return Formula(dtype, anchored=True)


@cache
def copying(dtype: DType) -> Formula:
    return Formula(dtype, anchored=False, tensors=(dtype,))


class SinkSpec(NamedTuple):
    formula: Formula
    rank: int  # axes before the last
    layouts: tuple[int, ...]
    uniform: tuple[bool, ...]  # views that are the same all along the kernel's innermost pixel axis


class Sink(NamedTuple):
    """The output view, then the formula's tensors, all of one shape. Vectors run along its end."""

    formula: Formula
    views: Sequence[View]
    scalars: Sequence[int] = ()  # each one's bytes, as a word

    @staticmethod
    def into(out: View) -> Sink:
        return Sink(plain(out.dtype), [out])

    @property
    def out(self) -> View:
        return self.views[0]

    def with_views(self, views: Sequence[View]) -> Sink:
        return Sink(self.formula, views, self.scalars)

    def each(self, change: Callable[[View], View]) -> Sink:
        return self.with_views([change(view) for view in self.views])

    def fed_by(self, values: View) -> Sink:
        return Sink(self.formula.unanchored(), [self.out, values, *self.views[1:]], self.scalars)

    def spec(self, pixel_axis: int | None = None) -> SinkSpec:
        views = self.views
        layouts = tuple(map(_layout, views))
        uniform = [pixel_axis is not None and v.strides[pixel_axis] == 0 for v in views[1:]]
        return SinkSpec(self.formula, len(views[0].shape) - 1, layouts, (False, *uniform))

    def arguments(self) -> list[int | View]:
        words: list[int | View] = []
        for view in self.views:
            words.append(view)
            words += view.strides
        words += self.scalars
        return words


def _layout(view: View) -> int:
    stride = view.strides[-1]
    if stride == 1 or view.shape[-1] == 1:
        return _ADJACENT
    return _BROADCAST if stride == 0 else _STRIDED


class Cursor:
    """A place in a sink, in generated code. Making one reads the sink's arguments."""

    def __init__(self, k: Code, spec: SinkSpec) -> None:
        self._k, self._spec = k, spec
        formula = spec.formula
        self._pointers: list[Pointer] = []
        self._strides: list[list[Term]] = []
        for dtype in (formula.result, *formula.tensors):
            self._pointers.append(k.pointer(element_type(dtype)))
            self._strides.append(k.sizes(spec.rank + 1))
        self._scalars = [k.word(element_type(dtype)) for dtype in formula.scalars]

    @property
    def pointer(self) -> Pointer:
        """This place in the output."""
        return self._pointers[0]

    def at(self, indices: Sequence[Index], first_axis: int = 0) -> Cursor:
        moved = self
        for axis, index in enumerate(indices, first_axis):
            moved = moved._moved(axis, index, (False,) * len(self._pointers))
        return moved

    def at_pixel(self, axis: int, index: Index) -> Cursor:
        """As `at`, on the axis that the spec was made for."""
        return self._moved(axis, index, self._spec.uniform)

    def run_of_pixels(self, axis: int, first: Term, count: int, last: Term | None) -> list[Cursor]:
        """Pixels past `last` land on it. Store in reverse order, so that it is written last."""
        if last is not None:
            return [self.at_pixel(axis, (first + i).at_most(last)) for i in range(count)]
        run = [self.at_pixel(axis, first)]
        while len(run) < count:
            run.append(run[-1].at_pixel(axis, 1))
        return run

    def _moved(self, axis: int, index: Index, stays: Sequence[bool]) -> Cursor:
        moved = copy.copy(self)
        moved._pointers = [
            pointer if still else pointer + strides[axis] * index
            for pointer, strides, still in zip(self._pointers, self._strides, stays)
        ]
        return moved

    def store(self, lane: Index, value: Term | None, mask: Mask | None = None) -> None:
        """Run the formula for one vector, which starts at `lane` on the last axis."""
        k, formula = self._k, self._spec.formula
        places = []
        for pointer, strides, layout in zip(self._pointers, self._strides, self._spec.layouts):
            if layout == _STRIDED:
                pointer += strides[-1] * lane
                pointer += k.integers(range(k.lanes)) * strides[-1].splat()
            places.append(pointer + lane if layout == _ADJACENT else pointer)
        leaves = [
            place.get().splat() if layout == _BROADCAST else place.load(mask)
            for place, layout in zip(places[1:], self._spec.layouts[1:])
        ]
        leaves += [scalar.get().splat() for scalar in self._scalars]
        known = [] if value is None else [value]
        for leaf, dtype in zip(leaves, formula.tensors + formula.scalars):
            known.append(leaf.differs(0) if dtype == BOOL else leaf)
        for op, operands in formula.steps:
            # Plain arithmetic may feed a floor or a comparison, where the last bit shows.
            known.append(maths.emit(op, [known[n] for n in operands], exact=not formula.anchored))
        result = known[-1]
        places[0].store(result.convert("zext", "i8") if result.element == "i1" else result, mask)
