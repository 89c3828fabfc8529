"""GRU, LSTM and plain recurrent layers over packed sequences.

A unit of work takes a few sequences of similar length through all their time steps, so threads
never wait for each other. Each time step is a small GEMM of states by weights, then the cell.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from oarlock.core.op import Op
from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.core.types import FLOAT32, INT64, Array
from oarlock.engines.native.base.dtypes import BYTES
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.sizes import ceil_div, round_up
from oarlock.engines.native.base.target import InstructionSet, Target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.records import Encoded, Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.offsets import longest_first
from oarlock.engines.native.schedule.launches import Launches, Work

Recurrence = SimpleRnn | Gru | Lstm
_ROWS = 6  # sequences in a unit
# A sequence's workspace has slots: the hidden state, the cell or r⊙h, then each gate's h·W.
_HIDDEN, _SECOND, _PRODUCTS = range(3)


def _panel_vectors(isa: InstructionSet) -> int:
    return isa.vectors.registers * 3 // 4 // _ROWS


def pack_recurrent(weights: Array, size: int, target: Target, store: WeightStore) -> View:
    """[row, blocks * size] as [block, panel, row, column in the panel]."""
    rows, width = len(weights), _panel_vectors(target.isa) * target.lanes
    blocks = weights.shape[1] // size
    wide = np.zeros((rows, blocks, round_up(size, width)), weights.dtype)
    wide[..., :size] = weights.reshape(rows, blocks, size)
    return View.of(store.copy_of(wide.reshape(rows, blocks, -1, width).transpose(1, 2, 0, 3)))


class ByteScales(Record):
    """For weights that are held as 8-bit integers."""

    scales = fields.pointer(FLOAT32)  # of the columns, as they are packed
    zero_point = fields.optional(fields.integer())


class _Recur(Record):
    op = fields.fixed(Op)
    blocks = fields.fixed(int)
    gates = fields.tensor(FLOAT32, rank=2)  # [row, block * size]
    weights = fields.tensor(FLOAT32, *BYTES, rank=4)
    scaling = fields.optional(fields.nested(ByteScales))
    extra = fields.optional(fields.pointer(FLOAT32))  # a GRU's last bias, or an LSTM's peepholes
    # Rows of (number, first row, length), longest first, filled up to whole units with zeros.
    sequences = fields.pointer(INT64)
    count = fields.integer()
    room = fields.pointer(FLOAT32)  # [unit, sequence, slot, size in whole panels]
    # One of each for every state. All are packed.
    firsts = fields.several(fields.pointer(FLOAT32))
    histories = fields.several(fields.pointer(FLOAT32))
    lasts = fields.several(fields.pointer(FLOAT32))


def recur(
    launches: Launches,
    op: Recurrence,
    gates: View,
    offsets: View,
    weights: View,
    firsts: Sequence[View],
    extra: View | None,
    scaling: Encoded | None = None,
) -> list[View]:
    """Returns each state at every row, then each state at the end of every sequence."""
    blocks, panels, size, width = weights.shape
    count = offsets.shape[0] - 1
    units = ceil_div(count, _ROWS)
    histories = [launches.allocate((gates.shape[0], size), FLOAT32) for _ in firsts]
    lasts = [launches.allocate((count, size), FLOAT32) for _ in firsts]
    room = launches.allocate((units, _ROWS * (_PRODUCTS + blocks) * panels * width), FLOAT32)
    call = _recur(
        op=op,
        blocks=blocks,
        gates=gates,
        weights=weights,
        scaling=scaling,
        extra=extra,
        sequences=longest_first(launches, offsets, gates.shape[0], _ROWS),
        count=count,
        room=room,
        firsts=firsts,
        histories=histories,
        lasts=lasts,
    )
    if count:
        work = Work(units, gates.shape[0] * weights.size // (2 * launches.target.lanes * units))
        launches.add(op.name, call, work, histories[0], by_pixel=[room], pixel_axes=1)
    return histories + lasts


@kernel(_Recur)
def _recur(code: KernelCode, args: _Recur) -> None:
    with code.flushing():
        for unit in code.units():
            _Unit(code, args, unit).generate()


def _activation(name: str) -> Callable[[Term], Term]:
    return vector_math.FLOAT_FUNCTIONS.get(name, lambda x: x)


class _Place(NamedTuple):
    """One vector of one sequence at the current time step."""

    slots: list[Pointer]
    row: Term
    lane: Term
    mask: LaneMask | None


class _Unit:
    def __init__(self, code: KernelCode, args: _Recur, unit: Term) -> None:
        self.code, self.args = code, args
        self.op = cast(Recurrence, args.op)
        _, panels, self.size, panel_width = args.weights.shape
        self.width = panels * panel_width  # of a slot
        self.pitch = self.width * (_PRODUCTS + args.blocks)
        self.room = args.room + unit * _ROWS * self.pitch
        self.sequences = args.sequences + unit * (3 * _ROWS)
        self.members = (args.count - unit * _ROWS).at_most(_ROWS)

    def generate(self) -> None:
        code = self.code
        self._move_states(self.args.firsts, inward=True)
        for moment in code.range(0, (self.sequences + 2).get()):
            going = code.number(0)
            for member in range(_ROWS):
                going += ((self.sequences + (3 * member + 2)).get() > moment).to(I64)
            self._advance(going, moment)
        self._move_states(self.args.lasts, inward=False)

    def _move_states(self, states: list[Pointer], inward: bool) -> None:
        for member in self.code.range(0, self.members):
            for slot, state in enumerate(states):
                own = self.room + member * self.pitch + self.width * slot
                given = state + (self.sequences + member * 3).get() * self.size
                source, target = (given, own) if inward else (own, given)
                self.code.copy(source, target, self.size)

    def _multiply(self, going: Term, slot: int, first: int, end: int) -> None:
        """Multiply a slot by the weights of the gates from `first` up to `end`."""
        code, vectors = self.code, _panel_vectors(self.code.isa)
        panel_width = vectors * code.lanes
        for rows, chosen in ((_ROWS, going > 2), (2, going <= 2)):
            with code.when(chosen):
                start = self.room + self.width * slot
                lefts = [start + (going - 1).at_most(i) * self.pitch for i in range(rows)]
                for column in code.range(self.width * first, self.width * end, panel_width):
                    sums = [code.vector(0)] * (rows * vectors)
                    for depth in code.range(0, self.size, carry=sums, never_empty=True):
                        line = self.args.weights.start + column * self.size + depth * panel_width
                        right = [self._weights(line + j * code.lanes) for j in range(vectors)]
                        left = [(pointer + depth).get().splat() for pointer in lefts]
                        sums[:] = [
                            left[n // vectors].fma(right[n % vectors], total)
                            for n, total in enumerate(sums)
                        ]
                    for n, total in enumerate(sums):
                        own = column + n % vectors * code.lanes
                        if scaling := self.args.scaling:
                            total *= (scaling.scales + own).load()
                        place = self.pitch * (n // vectors) + self.width * _PRODUCTS + own
                        (self.room + place).store(total)

    def _weights(self, place: Pointer) -> Term:
        weights: Term = place.load().to(F32)
        if self.args.scaling and (zero_point := self.args.scaling.zero_point) is not None:
            weights -= zero_point.to(F32).splat()
        return weights

    def _places(self, going: Term, moment: Term) -> Iterator[_Place]:
        for member in self.code.range(0, going):
            start, length = ((self.sequences + member * 3 + i).get() for i in (1, 2))
            row = start + (length - 1 - moment if self.op.reverse else moment)
            for lane, mask in self.code.heavy_vectors(self.size):
                own = self.room + member * self.pitch + lane
                slots = [own + self.width * slot for slot in range(_PRODUCTS + self.args.blocks)]
                yield _Place(slots, row, lane, mask)

    def _given(self, at: _Place, block: int) -> Term:
        return (self.args.gates.at(at.row) + self.size * block + at.lane).load(at.mask)

    def _total(self, at: _Place, block: int) -> Term:
        return self._given(at, block) + at.slots[_PRODUCTS + block].load()

    def _keep(self, at: _Place, *states: Term) -> None:
        for slot, history, state in zip(at.slots, self.args.histories, states):
            slot.store(state)
            (history + at.row * self.size + at.lane).store(state, at.mask)

    def _advance(self, going: Term, moment: Term) -> None:
        """Takes the first `going` sequences through one time step."""
        op = self.op
        if isinstance(op, Gru):
            self._advance_gru(op, going, moment)
            return
        self._multiply(going, _HIDDEN, 0, self.args.blocks)
        for at in self._places(going, moment):
            if isinstance(op, Lstm):
                self._lstm_cell(op, at)
            else:
                self._keep(at, _activation(op.activation)(self._total(at, 0)))

    def _advance_gru(self, op: Gru, going: Term, moment: Term) -> None:
        gate, bias = _activation(op.gate), self.args.extra
        self._multiply(going, _HIDDEN, 0, 3 if bias else 2)
        if not bias:
            for at in self._places(going, moment):
                at.slots[_SECOND].store(gate(self._total(at, 1)) * at.slots[_HIDDEN].load(at.mask))
            self._multiply(going, _SECOND, 2, 3)
        for at in self._places(going, moment):
            recalled = at.slots[_PRODUCTS + 2].load()
            if bias:
                recalled = gate(self._total(at, 1)) * (recalled + (bias + at.lane).load(at.mask))
            candidate = _activation(op.activation)(self._given(at, 2) + recalled)
            hidden = at.slots[_HIDDEN].load(at.mask)
            start, end = (candidate, hidden) if op.update_keeps else (hidden, candidate)
            self._keep(at, gate(self._total(at, 0)).fma(end - start, start))

    def _lstm_cell(self, op: Lstm, at: _Place) -> None:
        def gate(block: int, cell: Term) -> Term:
            total = self._total(at, block)
            if peepholes := self.args.extra:
                total += (peepholes + self.size * (block - 1) + at.lane).load(at.mask) * cell
            return _activation(op.gate)(total)

        old = at.slots[_SECOND].load(at.mask)
        cell = gate(2, old) * old + gate(1, old) * _activation(op.candidate)(self._total(at, 0))
        self._keep(at, gate(3, cell) * _activation(op.activation)(cell), cell)
