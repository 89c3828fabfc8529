"""The translators' base class. Each op is written as one op of Paddle 2.6, or decomposed."""

from __future__ import annotations

from collections import Counter

from oarlock.core.types import TensorType
from oarlock.errors import OarlockError, UnsupportedError
from oarlock.formats.program import Block, Operation, Program
from oarlock.frontends.common.bfloat16 import core_dtype, is_bfloat16
from oarlock.frontends.common.survey import Seen, Survey
from oarlock.writers.pdmodel.draft import Draft, NoLegacyForm
from oarlock.writers.pdmodel.forms import FORMS
from oarlock.writers.pdmodel.parts import write_in_parts
from oarlock.writers.pdmodel.whole import PendingOp, write_into_new, write_whole


class Translator:
    def __init__(self, program: Program, survey: Survey) -> None:
        self.program, self.survey = program, survey
        declared = {n: v for block in program.block.nested() for n, v in block.variables.items()}
        self.declared = Block(declared)
        self.writers = Counter(name for op in program.block.walk() for name in op.writes())
        self.read = {name for op in program.block.walk() for name in op.reads()}
        self.read.update(port.variable.name for port in program.outputs)
        self.d = Draft([*declared, *(port.name for port in program.outputs)])
        for name, array in program.weights.items():
            self.d.weights[name] = array.astype(core_dtype(array.dtype), copy=False)

    def names(self, variable: str) -> list[str]:
        """The draft's variables that hold one of the source's."""
        raise NotImplementedError

    def bind(self, variable: str, values: list[str]) -> None:
        """Let the draft's `values` be what an op has assigned to one of the source's variables."""
        raise NotImplementedError

    def translate_operation(self, operation: Operation, seen: Seen) -> None:
        raise NotImplementedError

    def translate_block(self, block: Block) -> None:
        for operation in block.operations:
            if (seen := self.survey.of(operation)) is None:  # It can never run.
                continue
            for variable, types in seen.operands.items():
                self.d.types.update(zip(self.names(variable), types))
            try:
                if any(is_bfloat16(self.declared.variables.get(name)) for name in seen.results):
                    raise NoLegacyForm("it computes in bfloat16; export the model in float32")
                self.translate_operation(operation, seen)
            except NoLegacyForm as error:
                reason = f"{operation.describe()} cannot be written as .pdmodel: {error}"
                raise UnsupportedError(reason) from None

    def write(self, op: PendingOp, operation: Operation, seen: Seen, widens: bool = False) -> bool:
        """Returns True if the op was written with its own outputs, and False if `bind` set them.

        With `widens`, a result of one element gets the shape [1].
        """
        d = self.d
        try:
            value = FORMS[op.type](op, d) if op.type in FORMS else None
            if widens:
                value = value or write_into_new(op, d, TensorType(op.dtype, None))
                value = d.op("reshape2", {"shape": [1]}, X=value)
            if value is None:
                write_whole(op, d)
                return True
            results = {next(iter(seen.results)): [value]}
        except NoLegacyForm as error:
            operands = {variable: self.names(variable) for variable in seen.operands}
            try:
                results = write_in_parts(self.program, self.declared, operation, seen, operands, d)
            except NoLegacyForm as further:
                raise NoLegacyForm(f"{error}, {further}") from None
            except OarlockError:  # It needs more than its operands' values, such as their LoD.
                raise error from None
        for variable, values in results.items():
            self.bind(variable, values)
        return False
