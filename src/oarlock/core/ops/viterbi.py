"""The best path through a linear-chain CRF."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.segments import count_sequences, schedule
from oarlock.core.types import INT64, Array, TensorType, check_dtypes, differ
from oarlock.errors import OperandError


@frozen
class Viterbi(Op):
    """(emissions [rows, K], offsets, transitions [from K, to K], start [K], stop [K]).

    Gives the int64 tag of each row and the score of each sequence, which is 0 for an empty one.
    Of equal choices, the lowest tag wins.
    """

    def infer(
        self,
        emissions: TensorType,
        offsets: TensorType,
        transitions: TensorType,
        start: TensorType,
        stop: TensorType,
    ) -> tuple[TensorType, TensorType]:
        operands = (emissions, transitions, start, stop)
        sizes = (*emissions.shape[1:], *transitions.shape, *start.shape, *stop.shape)
        if [x.rank for x in operands] != [2, 2, 1, 1] or any(
            n == 0 or differ(n, sizes[0]) for n in sizes
        ):
            raise OperandError(f"emissions {emissions} do not suit transitions {transitions}")
        rows = emissions.shape[0]
        scores = TensorType(check_dtypes(*operands, kinds="f"), (count_sequences(offsets, rows),))
        return TensorType(INT64, (rows,)), scores

    def compute(
        self, emissions: Array, offsets: Array, transitions: Array, start: Array, stop: Array
    ) -> tuple[Array, Array]:
        order, rows, steps = schedule(offsets)
        path, scores = np.empty(len(rows), INT64), np.zeros(len(order), emissions.dtype)
        if not steps:
            return path, scores
        emissions, arrivals = emissions[rows], np.ascontiguousarray(transitions.T)
        best = emissions[steps[0]] + start
        came_from = np.empty(emissions.shape, np.intp)
        for step in steps[1:]:
            going = best[: step.stop - step.start]
            options = going[:, None, :] + arrivals
            options.argmax(2, out=came_from[step])
            np.add(options.max(2), emissions[step], out=going)
        best += stop
        scores[order[: len(best)]] = best.max(1)
        tags, places = best.argmax(1), np.arange(len(rows))
        for step in reversed(steps):
            current = tags[: step.stop - step.start]
            path[rows[step]] = current
            if step.start:
                current[:] = came_from[places[step], current]
        return path, scores
