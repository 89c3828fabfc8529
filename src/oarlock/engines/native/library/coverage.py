"""Finds the templates that serve every size in a library's ranges, since it cannot plan any more.

A point gives a number for each free axis: a dynamic size, the threads, or a number that a segment
reads from data, such as how many boxes NMS kept, or a condition. Replaying a point takes
microseconds. One that no template serves is traced, and the search goes on along each axis from it.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.types import Array
from oarlock.engines.native.base.ports import InputForm, is_traceable
from oarlock.engines.native.base.sizes import Trace
from oarlock.engines.native.library.shapes import InputRanges
from oarlock.engines.native.library.stages import Alias, SegmentStage, Skip, StageList
from oarlock.engines.native.plans import closest
from oarlock.engines.native.recording import Compiler
from oarlock.engines.native.runtime.entries import Entries
from oarlock.engines.native.runtime.replay import IS_GUARD, Replay
from oarlock.engines.native.runtime.template import CYCLES, Output, Template
from oarlock.engines.native.segment import Segment
from oarlock.errors import NAMED_ERRORS, InputError, LimitError, OperandError, UnsupportedError

_MAX_TEMPLATES = 64  # of one segment
_MAX_REFUSALS = 400
_MAX_PATHS = 64
_LONGEST_LINE = 8192
_LARGEST_SWEEP = 1 << 15
_THREADS = "threads"
_THREAD_COUNTS = (1, 2, 3, 4, 8, 64)
_USUAL_THREADS, _USUAL_DATA = 2, 5
_DATA = (*range(-3, 70), *(3**n for n in range(4, 13)))
_TUNING_POINTS, _TUNED_THREADS = 8, (1, 2, 4)
_TUNING_WORDS = 180_000  # Tuning stops when a variant's templates are this large.

Point = dict[Hashable, int]  # A size's axis is (input, axis), and data's is (value, element).


class Coverage(NamedTuple):
    templates: dict[int, list[Template]]  # by segment
    example: list[tuple[int, ...]]  # shapes that the model takes
    taken: list[list[list[int]]]  # for each input and axis, the sizes that it was seen to take


class _Refusal(NamedTuple):
    """A trace that ended in an error. So does every point for which its guards hold."""

    forms: tuple[InputForm, ...]
    replay: Replay


class _Stop(NamedTuple):
    """A segment on a point's way through the model."""

    segment: Segment
    inputs: list[int]
    forms: tuple[InputForm, ...]
    misses: int
    cycles: int


class CoverageSearch:
    def __init__(
        self,
        model: StageList,
        segments: Sequence[Segment],
        inputs: Sequence[InputRanges],
        entries: Entries,
        compiler: Compiler,
    ) -> None:
        self._model, self._segments, self._inputs = model, segments, inputs
        self._entries, self._compiler = entries, compiler
        self._ranges: dict[Hashable, range] = {
            (number, axis): sizes
            for number, each in enumerate(inputs)
            for axis, sizes in enumerate(each.sizes)
            if len(sizes) > 1
        }
        self._data: dict[Hashable, None] = {}  # its axes, as they are met
        self._templates: dict[int, list[Template]] = defaultdict(list)
        self._refusals: dict[int, list[_Refusal]] = defaultdict(list)
        self._waiting: list[Iterable[Point]] = []
        self._served: dict[tuple[int, ...], Point] = {}  # a point for each set of sizes that works
        self._first_error: Exception | None = None
        self._paths: dict[tuple[bool, ...], Point] = {}  # a point for each way through branches
        self._is_tuning = False

    def run(self) -> Coverage:
        start = {axis: _typical(sizes) for axis, sizes in self._ranges.items()}
        self._try_all([start, {axis: sizes[-1] for axis, sizes in self._ranges.items()}])
        if not self._served:
            raise InputError(f"the model takes none of those sizes: {self._first_error}")
        example = next(iter(self._served.values()))
        swept = 0
        while swept < min(len(self._paths), _MAX_PATHS):  # A sweep may find more.
            self._sweep(list(self._paths.values())[swept])
            swept += 1
        self._tune()
        taken = [
            [self._seen((n, axis)) if len(x) > 1 else [*x] for axis, x in enumerate(each.sizes)]
            for n, each in enumerate(self._inputs)
        ]
        return Coverage(self._templates, self._shapes(example), taken)

    def _try_all(self, points: Iterable[Point]) -> None:
        self._waiting.append(points)
        while self._waiting:
            for point in self._waiting.pop(0):
                if self._walk(point) is not None:
                    self._served.setdefault(tuple(point[axis] for axis in self._ranges), point)

    def _sweep(self, start: Point) -> None:
        """Tries every combination of sizes or, if those are too many, of those seen to work."""
        is_small = math.prod(map(len, self._ranges.values())) <= _LARGEST_SWEEP
        for groups in self._groupings():
            choices = [self._ranges[x[0]] if is_small else self._seen(x[0]) for x in groups]
            self._try_all(
                start | {axis: size for group, size in zip(groups, sizes) for axis in group}
                for sizes in _combinations(choices)
            )

    def _seen(self, axis: Hashable) -> list[int]:
        return sorted({point[axis] for point in self._served.values()})

    def _groupings(self) -> list[list[tuple[Hashable, ...]]]:
        """Ways to move the axes: those with one range together, as models often need, or singly."""
        keys: list[Callable[[Any], Hashable]] = [
            lambda axis: (axis[1], self._ranges[axis]),
            self._ranges.__getitem__,
            lambda axis: axis,
        ]
        groupings = []
        for key in keys:
            names = dict.fromkeys(map(key, self._ranges))
            groups = [tuple(axis for axis in self._ranges if key(axis) == x) for x in names]
            groupings += [groups] * (groups not in groupings)
        return groupings

    def _lines(self, point: Point, data: Iterable[int]) -> Iterator[Point]:
        for group in dict.fromkeys(group for groups in self._groupings() for group in groups):
            for size in _spread(self._ranges[group[0]]):
                yield point | dict.fromkeys(group, size)
        for axis, number in product(list(self._data), sorted({*_DATA, *data})):
            yield point | {axis: number}
        yield from (point | {_THREADS: threads} for threads in _THREAD_COUNTS)

    def _shapes(self, point: Point) -> list[tuple[int, ...]]:
        return [
            tuple(point.get((n, axis), sizes[0]) for axis, sizes in enumerate(each.sizes))
            for n, each in enumerate(self._inputs)
        ]

    def _walk(self, point: Point) -> list[_Stop] | None:
        """Takes a point through the segments, and traces where need be. None is a refusal."""
        held: dict[Value, Any] = {
            value: Output(shape, value.dtype, None)
            for value, shape in zip(self._model.inputs, self._shapes(point))
        }
        stops, stages, place = [], self._model.stages, 0
        path: tuple[bool, ...] = ()
        while place < len(stages):
            stage, place = stages[place], place + 1
            if isinstance(stage, Alias):
                held[stage.target] = held[stage.source]
            elif isinstance(stage, Skip):
                path += (bool(stage.condition and self._datum(point, stage.condition, 0) > 0),)
                place += 0 if path[-1] else stage.stages
            elif stop := self._visit(stage, point, held, is_last=place == len(stages)):
                stops.append(stop)
            else:
                self._paths.setdefault(path, point)
                return None
        self._paths.setdefault(path, point)
        return stops

    def _visit(
        self, stage: SegmentStage, point: Point, held: dict[Value, Any], is_last: bool
    ) -> _Stop | None:
        segment = self._segments[stage.ports.number]
        operands = [
            self._operand(segment, point, value, held[value], is_known)
            for value, is_known in zip(stage.inputs, stage.ports.is_known)
        ]
        sizes, forms = stage.ports.sizes_of(operands)
        inputs = [*sizes, point.get(_THREADS, _USUAL_THREADS)]
        found = self._closest(segment, inputs, forms)
        if not found and self._trace(segment, point, inputs, forms):
            found = self._closest(segment, inputs, forms)
        if not found:
            return None
        misses, template, registers = found
        if not is_last:
            held.update(zip(stage.outputs, template.deliveries(registers[template.replay.wanted])))
        return _Stop(segment, inputs, forms, misses, registers[template.replay.wanted[CYCLES]])

    def _datum(self, point: Point, value: Value, element: int) -> int:
        if (axis := (value, element)) not in self._data:
            self._data[axis] = None
            self._waiting.append([point | {axis: number} for number in _DATA])
        return point.get(axis, _USUAL_DATA)

    def _operand(
        self, segment: Segment, point: Point, value: Value, made: Output | Array, is_known: bool
    ) -> Any:
        """An array or, where only the shape matters, something that has one."""
        if not is_known:
            return _Unwritten(made.shape)
        if isinstance(made, np.ndarray):
            return made
        if not is_traceable(array := np.zeros(made.shape, value.dtype)):
            raise UnsupportedError(
                f"{segment.reader_of(value)} reads sizes from {array.dtype}{list(array.shape)} "
                "data of each run, which a library cannot plan for"
            )
        array.flat[:] = [self._datum(point, value, element) for element in range(array.size)]
        return array

    def _closest(self, segment: Segment, inputs: list[int], forms: tuple[InputForm, ...]) -> Any:
        alike = [x for x in self._templates[segment.ports.number] if x.preconditions == forms]
        return closest(alike, self._entries, inputs, is_any_enough=not self._is_tuning)

    def _trace(
        self, segment: Segment, point: Point, inputs: list[int], forms: tuple[InputForm, ...]
    ) -> bool:
        """Adds a template for these inputs, unless the model refuses them."""
        refusals, replay = self._refusals[segment.ports.number], self._entries.replay
        for place, refusal in enumerate(refusals):
            if refusal.forms == forms and refusal.replay.run(replay, inputs)[0] >= 0:
                refusals.insert(0, refusals.pop(place))  # The next point is likely to be alike.
                return False
        made = self._template_or_refusal(segment, inputs, forms)
        templates = self._templates[segment.ports.number]
        if len(templates) == _MAX_TEMPLATES or len(refusals) == _MAX_REFUSALS:
            last = templates[-1] if isinstance(made, Template) else refusals[0]
            raise UnsupportedError(
                f"the ranges need too many plans, so give fewer sizes. The last plan does not "
                f"serve because {last.replay.why_not(replay, inputs)}"
            )
        if isinstance(made, Template):
            templates.append(made)
        else:
            refusals.insert(0, made)
        if isinstance(made, Template) or not self._served:
            compared = self._compared(made.replay, inputs) if any(segment.ports.is_known) else ()
            self._waiting.append(self._lines(point, compared))
        return isinstance(made, Template)

    def _template_or_refusal(
        self, segment: Segment, inputs: list[int], forms: tuple[InputForm, ...]
    ) -> Template | _Refusal:
        """Only an error with plain numbers is surely the model's, and not the tracing's."""
        refusal = None
        for is_traced in (True, False):
            trace = Trace(inputs)
            try:
                template = segment.template_of(trace, forms, is_traced, self._compiler)
                if template.replay.run(self._entries.replay, inputs)[0] >= 0:
                    return template
            except LimitError:
                raise
            except NAMED_ERRORS as error:
                if not is_traced:
                    self._first_error = self._first_error or error
                if not is_traced or isinstance(error, OperandError):
                    refusal = refusal or _Refusal(forms, Replay.of(trace, ()))
        assert refusal is not None  # With plain numbers, a replay only compares them.
        return refusal

    def _compared(self, replay: Replay, inputs: list[int]) -> set[int]:
        """The numbers at which data may make a guard come out otherwise."""
        registers = replay.run(self._entries.replay, inputs)[1]
        guards = replay.instructions[replay.instructions[:, 0] & IS_GUARD != 0]
        numbers = np.unique(registers[guards[:, 1:]]).tolist()
        return {n + step for n in numbers if 0 < n < _DATA[-1] for step in (-1, 0, 1)}

    def _tune(self) -> None:
        """Adds templates where the soft guards of those found so far are furthest off."""
        self._is_tuning = True
        by_size = sorted(self._served.values(), key=self._elements)
        lowest, highest = self._elements(by_size[0]), self._elements(by_size[-1])
        places = np.searchsorted(
            list(map(self._elements, by_size)), np.geomspace(lowest, highest, _TUNING_POINTS) - 0.5
        )
        points = [by_size[n] | {_THREADS: x} for n in set(places) for x in _TUNED_THREADS]
        while self._words() < _TUNING_WORDS:
            stops = (stop for point in points for stop in self._walk(point) or ())
            stop = max(stops, key=_worth_of_tuning, default=None)
            if stop is None or not _worth_of_tuning(stop):
                return
            made = self._template_or_refusal(stop.segment, stop.inputs, stop.forms)
            assert isinstance(made, Template)
            self._templates[stop.segment.ports.number].append(made)

    def _elements(self, point: Point) -> int:
        return 1 + sum(map(math.prod, self._shapes(point)))

    def _words(self) -> int:
        replays = (x.replay for templates in self._templates.values() for x in templates)
        return sum(replay.instructions.size + replay.wanted.size for replay in replays)


class _Unwritten(NamedTuple):
    """Stands for a row-major array."""

    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def flags(self) -> Any:
        return _ROW_MAJOR


_ROW_MAJOR = np.empty(0).flags
_NEGLIGIBLE_CYCLES = 100_000


def _worth_of_tuning(stop: _Stop) -> float:
    return stop.misses * max(math.log(1 + stop.cycles / _NEGLIGIBLE_CYCLES) - 1, 0)


def _typical(sizes: range) -> int:
    """A size in the middle, and a round one, which more models take."""
    middle = math.isqrt(max(sizes[0], 1) * sizes[-1])
    rounded = (middle + -middle % multiple for multiple in (64, 32, 8, 2, 1))
    return next(size for size in rounded if size in sizes and size <= 2 * middle)


def _spread(sizes: range) -> Sequence[int]:
    """All of them or, if they are too many, the ends and others at growing distances."""
    if len(sizes) <= _LONGEST_LINE:
        return sizes
    half = _LONGEST_LINE // 2
    far = np.geomspace(sizes[half], sizes[-1], half // 4).astype(int).tolist()
    rounded = (size - size % 64 for size in far)
    return sorted(filter(sizes.__contains__, {*sizes[:half], *far, *rounded, *sizes[-64:]}))


def _combinations(choices: Sequence[Sequence[int]]) -> Iterable[Sequence[int]]:
    if math.prod(map(len, choices)) <= _LARGEST_SWEEP:
        return product(*choices)
    draw = random.Random(0)
    corners = product(*({sizes[0], sizes[-1]} for sizes in choices[:10]))
    return [*corners, *(list(map(draw.choice, choices)) for _ in range(_LARGEST_SWEEP // 4))]
