"""Applies the workarounds to a program of Paddle 2.6's ops."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from oarlock.core.types import Shape
from oarlock.errors import OarlockError
from oarlock.formats.program import Block, Operation, Program
from oarlock.frontends.common.survey import Seen
from oarlock.frontends.paddle.driver import survey
from oarlock.writers.pdmodel import finish
from oarlock.writers.pdmodel.draft import NoLegacyForm
from oarlock.writers.pdmodel.from_legacy import FromLegacy
from oarlock.writers.pdmodel.parts import write_in_parts
from oarlock.writers.pdmodel.workarounds import arithmetic, indexing, int8, layers, resizing
from oarlock.writers.pdmodel.workarounds.notes import notes_on
from oarlock.writers.pdmodel.workarounds.site import InParts, Site, Workaround

_WORKAROUNDS: dict[str, list[Workaround]] = {}
for _family in (int8, layers, resizing, arithmetic, indexing):
    for _op_types, _workaround in _family.WORKAROUNDS:
        for _op_type in _op_types.split():
            _WORKAROUNDS.setdefault(_op_type, []).append(_workaround)
_MOST_ROUNDS = 8  # Each round keeps the meaning, so it is safe to stop after any.


def work_around(program: Program, shapes: Mapping[str, Shape]) -> list[str]:
    """Changes a declared program in place, and gives notes on what may still go wrong."""
    for _ in range(_MOST_ROUNDS):
        step = _Round(program, shapes)
        step.translate()
        if not step.has_changed:
            break
        program.block, program.weights = step.d.root, step.d.weights
        finish.tidy(program)
        finish.declare(program, shapes)
    return list(step.notes)


class _Round(FromLegacy):
    def __init__(self, program: Program, shapes: Mapping[str, Shape]) -> None:
        ranks = {name: (None,) * len(dims) for name, dims in shapes.items()}
        super().__init__(*survey(program, ranks))
        self.has_changed = False
        self.notes: dict[str, None] = {}
        self._producers: dict[str, Operation] = {}
        self._readers: dict[str, list[Operation]] = {port.name: [] for port in program.outputs}
        for operation in program.block.walk():
            for name in operation.reads():
                self._readers.setdefault(name, []).append(operation)

    def translate_operation(self, operation: Operation, seen: Seen) -> None:
        if operation.blocks:
            operation = replace(operation, blocks=tuple(map(self._inner, operation.blocks)))
            self.d.block.operations.append(operation)
        elif any(self._applies(w, operation, seen) for w in _WORKAROUNDS.get(operation.type, ())):
            self.has_changed = True
        else:
            self.d.block.operations.append(operation)
            self.notes.update(dict.fromkeys(notes_on(self._site(operation, seen), self.d)))
        self._producers.update(dict.fromkeys(operation.writes(), operation))

    def _inner(self, block: Block) -> Block:
        with self.d.inside(Block(dict(block.variables))) as written:
            self.translate_block(block)
        return written

    def _site(self, operation: Operation, seen: Seen) -> Site:
        return Site(
            **vars(self._pending(operation, seen)),
            producers=self._producers,
            readers=self._readers,
            declared=self.declared.variables,
        )

    def _applies(self, workaround: Workaround, operation: Operation, seen: Seen) -> bool:
        written = self.d.block.operations
        before = len(written)
        try:
            value = workaround(self._site(operation, seen), self.d)
            results = {} if value is None else {next(iter(seen.results)): [value]}
        except InParts:
            results = self._in_parts(operation, seen)
        except NoLegacyForm:  # It needs a rank that is not known.
            del written[before:]
            return False
        for variable, (value,) in results.items():
            self.bind(variable, [value])
        return bool(results) or len(written) > before

    def _in_parts(self, operation: Operation, seen: Seen) -> dict[str, list[str]]:
        """Decomposes the op, unless that loses a result or needs an assert, which Lite lacks."""
        written, operands = self.d.block.operations, {name: [name] for name in seen.operands}
        before = len(written)
        try:
            results = write_in_parts(self.program, self.declared, operation, seen, operands, self.d)
        except OarlockError:
            results = {}
        if not results or any(op.type == "assert" for op in written[before:]):
            del written[before:]
            return {}
        return results
