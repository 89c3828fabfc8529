"""GRU, LSTM and plain recurrent layers over packed sequences.

A unit of work takes a few sequences of similar length through all their steps, so threads never
wait for each other. Each step multiplies the states by the weights, then applies the cell.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.core.types import INT64, Array
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.maths import FLOAT_FUNCTIONS
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.codegen.terms import Mask, Pointer, Term
from oarlock.engines.native.plan.launches import Arguments, Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div, round_up
from oarlock.engines.native.plan.views import View
from oarlock.engines.native.runtime.arena import aligned_zeros

Layer = SimpleRnn | Gru | Lstm
_ROWS = 6  # sequences in a unit


def _vectors(target: Target) -> int:
    return target.registers * 3 // 4 // _ROWS


def pack_weights(target: Target, weights: Array) -> View:
    """[D, G·D] as [G, panel, D, column in the panel]."""
    size, width = len(weights), _vectors(target) * target.lanes
    wide = np.zeros((size, weights.shape[1] // size, round_up(size, width)), weights.dtype)
    wide[..., :size] = weights.reshape(size, -1, size)
    panels = aligned_zeros((wide.shape[1], wide.shape[2] // width, size, width))
    panels[...] = wide.reshape(size, wide.shape[1], -1, width).transpose(1, 2, 0, 3)
    return View.of(panels)


def recur(
    p: Launches,
    op: Layer,
    gates: View,
    offsets: Array,
    weights: View,
    firsts: Sequence[View],
    extra: Sequence[View],
) -> list[View]:
    """Each state for every row, then for every sequence. All but `gates` are packed."""
    blocks, panels, size, width = weights.shape
    lengths = np.diff(offsets)
    order = np.argsort(-lengths, kind="stable")
    units = ceil_div(len(order), _ROWS)
    table = np.zeros((units * _ROWS, 3), INT64)
    table[: len(order)] = np.stack([order, offsets[order], lengths[order]], axis=1)
    histories = [p.allocate((gates.shape[0], size)) for _ in firsts]
    lasts = [p.allocate((len(order), size)) for _ in firsts]
    room = p.allocate((units, _ROWS * (blocks + 2) * panels * width))
    arguments: Arguments = [
        *(gates, gates.strides[0], weights, View.of(table), len(order), size, panels * width, room),
        *(*firsts, *histories, *lasts, *extra),
    ]
    cycles = gates.shape[0] * weights.size // (2 * p.target.lanes * units)
    kernel = _recur(p.target, op, blocks, len(firsts), bool(extra))
    p.add(op.name, kernel, arguments, Work(units, cycles), histories[0], [room], 1)
    return histories + lasts


@Kernel
def _recur(k: Code, op: Layer, blocks: int, states: int, has_extra: bool) -> None:
    with k.flushing():
        _Generator(k, op, blocks, states, has_extra).generate()


def _activation(name: str) -> Callable[[Term], Term]:
    return FLOAT_FUNCTIONS.get(name, lambda x: x)


class _Place(NamedTuple):
    """One vector of one sequence at the current step."""

    slots: list[Pointer]  # the hidden state, the cell or r⊙h, then each block's product
    row: Term
    lane: Term
    mask: Mask | None


class _Generator:
    def __init__(self, k: Code, op: Layer, blocks: int, states: int, has_extra: bool) -> None:
        self.k, self.op, self.blocks = k, op, blocks
        self.gates, self.gate_stride, self.weights = k.pointer(), k.integer(), k.pointer()
        self.table, (self.count, self.size, self.width) = k.pointer("i64"), k.sizes(3)
        self.room = k.pointer()
        self.firsts, self.histories, self.lasts = (
            [k.pointer() for _ in range(states)] for _ in range(3)
        )
        self.extra = k.pointer() if has_extra else None
        self.pitch = self.width * (blocks + 2)

    def generate(self) -> None:
        k, rooms, table = self.k, self.room, self.table
        for unit in k.range(*k.share):
            self.room, self.table = rooms + unit * _ROWS * self.pitch, table + unit * (3 * _ROWS)
            members = (self.count - unit * _ROWS).at_most(_ROWS)
            self._move_states(members, self.firsts, inward=True)
            for step in k.range(0, (self.table + 2).get()):
                lengths = ((self.table + (3 * i + 2)).get() for i in range(_ROWS))
                going = sum(((n > step).convert("zext", "i64") for n in lengths), k.number(0))
                self._step(going, step)
            self._move_states(members, self.lasts, inward=False)

    def _move_states(self, members: Term, states: list[Pointer], inward: bool) -> None:
        for member in self.k.range(0, members):
            for index, state in enumerate(states):
                own = self.room + member * self.pitch + self.width * index
                given = state + (self.table + member * 3).get() * self.size
                source, target = (given, own) if inward else (own, given)
                for lane, mask in self.k.vectors(self.size):
                    (target + lane).store((source + lane).load(mask), mask)

    def _multiply(self, going: Term, source: int, first: int, end: int) -> None:
        """The products of slot `source` with the blocks from `first` up to `end`."""
        k, vectors = self.k, _vectors(self.k.target)
        for rows, chosen in ((_ROWS, going > 2), (2, going <= 2)):
            with k.when(chosen):
                start = self.room + self.width * source
                lefts = [start + (going - 1).at_most(i) * self.pitch for i in range(rows)]
                for column in k.range(self.width * first, self.width * end, vectors * k.lanes):
                    sums = [k.vector(0)] * (rows * vectors)
                    for depth in k.range(0, self.size, 1, sums, never_empty=True):
                        line = self.weights + column * self.size + depth * (vectors * k.lanes)
                        right = [(line + j * k.lanes).load() for j in range(vectors)]
                        left = [(pointer + depth).get().splat() for pointer in lefts]
                        sums[:] = [
                            left[n // vectors].fma(right[n % vectors], total)
                            for n, total in enumerate(sums)
                        ]
                    for n, total in enumerate(sums):
                        place = self.pitch * (n // vectors) + self.width * 2 + column
                        (self.room + place + n % vectors * k.lanes).store(total)

    def _places(self, going: Term, step: Term) -> Iterator[_Place]:
        for member in self.k.range(0, going):
            start, length = ((self.table + member * 3 + i).get() for i in (1, 2))
            row = start + (length - 1 - step if self.op.reverse else step)
            for lane, mask in self.k.heavy_vectors(self.size):
                own = self.room + member * self.pitch + lane
                yield _Place(
                    [own + self.width * i for i in range(self.blocks + 2)], row, lane, mask
                )

    def _given(self, at: _Place, block: int) -> Term:
        return (self.gates + at.row * self.gate_stride + self.size * block + at.lane).load(at.mask)

    def _total(self, at: _Place, block: int) -> Term:
        return self._given(at, block) + at.slots[2 + block].load()

    def _keep(self, at: _Place, *states: Term) -> None:
        for slot, history, state in zip(at.slots, self.histories, states):
            slot.store(state)
            (history + at.row * self.size + at.lane).store(state, at.mask)

    def _step(self, going: Term, step: Term) -> None:
        op = self.op
        if isinstance(op, Gru):
            self._gru_step(op, going, step)
            return
        self._multiply(going, 0, 0, self.blocks)
        for at in self._places(going, step):
            if isinstance(op, Lstm):
                self._lstm_cell(op, at)
            else:
                self._keep(at, _activation(op.activation)(self._total(at, 0)))

    def _gru_step(self, op: Gru, going: Term, step: Term) -> None:
        gate = _activation(op.gate)
        self._multiply(going, 0, 0, 3 if self.extra else 2)
        if not self.extra:
            for at in self._places(going, step):
                at.slots[1].store(gate(self._total(at, 1)) * at.slots[0].load(at.mask))
            self._multiply(going, 1, 2, 3)
        for at in self._places(going, step):
            recalled = at.slots[4].load()
            if self.extra:
                bias = (self.extra + at.lane).load(at.mask)
                recalled = gate(self._total(at, 1)) * (recalled + bias)
            candidate = _activation(op.activation)(self._given(at, 2) + recalled)
            hidden = at.slots[0].load(at.mask)
            start, end = (candidate, hidden) if op.update_keeps else (hidden, candidate)
            self._keep(at, gate(self._total(at, 0)).fma(end - start, start))

    def _lstm_cell(self, op: Lstm, at: _Place) -> None:
        def gate(block: int, cell: Term) -> Term:
            total = self._total(at, block)
            if self.extra:
                total += (self.extra + self.size * (block - 1) + at.lane).load(at.mask) * cell
            return _activation(op.gate)(total)

        old = at.slots[1].load(at.mask)
        cell = gate(2, old) * old + gate(1, old) * _activation(op.candidate)(self._total(at, 0))
        self._keep(at, gate(3, cell) * _activation(op.activation)(cell), cell)
