"""Branches and loops in generated code, written as Python's `with` and `for`.

A value that a branch or a loop changes goes in a list, `carry`, which the body updates in place.
Those become phi nodes, and afterwards the list holds the final values.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from oarlock.engines.native.codegen.elements import I64
from oarlock.engines.native.codegen.listing import IrListing
from oarlock.engines.native.codegen.terms import Index, Term, emitted


class Flow(IrListing):
    def number(self, value: Index) -> Term:
        return value if isinstance(value, Term) else Term(self, I64, 0, str(value))

    def branch(self, condition: Term, then: str, otherwise: str) -> None:
        self.emit(f"br {condition}, label %{then}, label %{otherwise}")

    @contextmanager
    def when(self, condition: Term, carry: list[Term] | None = None) -> Iterator[None]:
        carry = [] if carry is None else carry
        then, after = self.label(), self.label()
        before, initial = self.block, list(carry)
        self.branch(condition, then, after)
        self.start(then)
        yield
        self.jump(after)
        phis = self._phis(initial, before, carry)
        self.start(after)
        carry[:] = self._merged(initial, phis)

    @contextmanager
    def repeat(self, carry: list[Term], enter: Term | None = None) -> Iterator[list[Term]]:
        """A do-while loop, whose body appends its condition to the list that it is given.

        A false `enter` skips the loop.
        """
        body, after = self.label(), self.label()
        before, initial = self.block, list(carry)
        if enter is None:
            self.jump(body)
        else:
            self.branch(enter, body, after)
        self.start(body)
        first_line = len(self.lines)
        carry[:] = self._merged(initial, [""] * len(initial))  # filled in once the body is known
        again: list[Term] = []
        yield again
        self.branch(again[0], body, after)
        phis = self._phis(initial, before, carry)
        for line, phi in enumerate(phis, first_line):
            self.lines[line] += phi
        self.start(after)
        if enter is not None:
            carry[:] = self._merged(initial, phis)

    def range(
        self,
        start: Index,
        stop: Index,
        step: Index = 1,
        carry: list[Term] | None = None,
        never_empty: bool = False,
    ) -> Iterator[Term]:
        carry = [] if carry is None else carry
        state = [self.number(start), *carry]
        with self.repeat(state, None if never_empty else state[0] < stop) as again:
            carry[:] = state[1:]
            yield state[0]
            state[:] = [state[0] + step, *carry]
            again.append(state[0] < stop)
        carry[:] = state[1:]

    def _phis(self, initial: Sequence[Term], before: str, current: Sequence[Term]) -> list[str]:
        return [
            f"phi {old.type} [{old.text}, %{before}], [{new.text}, %{self.block}]"
            for old, new in zip(initial, current, strict=True)
        ]

    def _merged(self, initial: Sequence[Term], phis: Sequence[str]) -> list[Term]:
        return [emitted(self, old.element, old.lanes, phi) for old, phi in zip(initial, phis)]
