"""Translates PIR's values, packs and regions into legacy variables and blocks."""

from __future__ import annotations

from dataclasses import replace

from oarlock.core.types import BOOL, INT32, Array, TensorType
from oarlock.formats.program import Block, Operation, Program, Variable
from oarlock.frontends.common.survey import Seen, Survey
from oarlock.frontends.paddle.aliases import find_aliases
from oarlock.frontends.paddle.op import spelling
from oarlock.frontends.paddle.registry import find_rule
from oarlock.writers.pdmodel.definitions import RELEASE
from oarlock.writers.pdmodel.draft import NoLegacyForm
from oarlock.writers.pdmodel.pir_names import LEGACY_NAMES, LEGACY_TYPES
from oarlock.writers.pdmodel.translator import Translator
from oarlock.writers.pdmodel.whole import PendingOp, write_whole

# Results that `signature.outputs` does not name in order: their slots, by position.
_RESULT_SLOTS = {"gru": {3: "hidden"}, "fusion_gru": {4: "hidden"}}


class FromPir(Translator):
    def __init__(self, program: Program, survey: Survey) -> None:
        super().__init__(program, survey)
        self._aliases = find_aliases(program)
        self._changing = {*self._aliases, *self._aliases.values()}  # by ops that work in place
        self._names: dict[str, list[str]] = {}
        self._homes: dict[str, Block] = {}  # the draft's block in which each value first appears

    def translate(self) -> None:
        for name in (*self.program.weights, *(port.name for port in self.program.inputs)):
            self.d.root.variables[name] = self.declared.variables[name]
            self._hold(name, [name])
            if name in self._changing:
                self._hold(name, [self._copied(name, name)])
        self.translate_block(self.program.block)

    def names(self, variable: str) -> list[str]:
        return self._names.get(self._aliases.get(variable, variable), [])

    def bind(self, variable: str, values: list[str]) -> None:
        d, first = self.d, self._aliases.get(variable, variable)
        if self._homes.get(first, d.block) is not d.block:  # It changes an outer block's value.
            d.give(values[0], self.names(first)[0])
        elif variable in self._changing and values != [variable]:
            self._hold(first, [self._copied(values[0], variable)])
        else:
            self._hold(first, values)

    def _hold(self, variable: str, values: list[str]) -> None:
        self._names[variable] = values
        self._homes.setdefault(variable, self.d.block)

    def _variable(self, like: str, name: str | None = None) -> str:
        """A variable of the current block, declared as the source declares `like`."""
        declared, name = self.declared.variables[like], name or self.d.new_name(like)
        is_pack = declared.kind == "list"
        variable = Variable(name) if is_pack else replace(declared, name=name, persistable=False)
        self.d.block.variables[name] = variable
        return name

    def _copied(self, value: str, like: str) -> str:
        name = self._variable(like)
        self.d.copy(value, name)
        return name

    def translate_operation(self, operation: Operation, seen: Seen) -> None:
        if special := _STRUCTURE.get(operation.type):
            special(self, operation, seen)
        elif (known := self._constant_result(operation, seen)) is not None:
            self.bind(operation.writes()[0], [self.d.constant(known)])
        else:
            self._write_operation(operation, seen)
        for variable, types in seen.results.items():
            self.d.types.update(zip(self.names(variable), types))

    def _constant_result(self, operation: Operation, seen: Seen) -> Array | None:
        names = operation.writes()
        is_one_tensor = len(names) == 1 and self.declared.variables[names[0]].kind == "tensor"
        return seen.results[names[0]][0].constant if is_one_tensor and seen.results else None

    def _write_operation(self, operation: Operation, seen: Seen) -> None:
        op, written = self._pending(operation, seen)
        if self.write(op, operation, seen):
            for variable, values in written.items():
                self.bind(variable, values)
        for variable in self._changing.intersection(operation.reads()):
            for held in self.names(variable):  # What was noted of it will not last.
                self.d.pieces = {k: v for k, v in self.d.pieces.items() if held not in v}

    def _pending(self, operation: Operation, seen: Seen) -> tuple[PendingOp, dict[str, list[str]]]:
        rule = find_rule("pir", operation.type)
        assert rule is not None
        signature, source_type = rule.signature, operation.type.removesuffix("_")
        inputs = {
            spelling(slot): held
            for slot, names in zip(signature.operands, operation.inputs.values())
            if names and (held := self.names(names[0]))
        }
        slots = _RESULT_SLOTS.get(source_type) or dict(enumerate(signature.outputs or [""]))
        outputs, written = {}, {}
        for position, variable in enumerate(operation.writes()):
            declared = self.declared.variables[variable]
            if position in slots and declared.kind != "other":
                members = [self._variable(variable) for _ in range(declared.members)]
                written[variable] = members or [self._variable(variable, variable)]
                outputs[spelling(slots[position])] = written[variable]
        op = PendingOp(
            LEGACY_TYPES.get(source_type, source_type),
            inputs,
            outputs,
            {spelling(name): value for name, value in operation.attrs.items()},
            seen.decisive | (inputs.keys() - set(map(spelling, signature.ignores))),
            next((types[0] for types in seen.results.values() if types), None),
            source_type,
            release=self.program.version or RELEASE,
        )
        for old, new in LEGACY_NAMES.get(op.type, {}).items():
            op.rename(old, new)
        return op, written

    def _combine(self, operation: Operation, seen: Seen) -> None:
        members = [
            self._copied(self.names(name)[0], name)
            if name in self._changing
            else self.names(name)[0]
            for name in operation.reads()
        ]
        self._hold(operation.writes()[0], members)

    def _unpack(self, operation: Operation, seen: Seen) -> None:
        members = self.names(operation.reads()[0])[operation.attrs.get("index", 0) :]
        for variable, member in zip(operation.writes(), members):
            self.bind(variable, [member])

    def _new_array(self, operation: Operation, seen: Seen) -> None:
        (variable,) = operation.writes()
        self._hold(variable, [self._variable(variable, variable)])

    def _write_to_array(self, operation: Operation, seen: Seen) -> None:
        array, x, index = (self.names(name)[0] for name in operation.reads())
        self.d.add("write_to_array", {"X": x, "I": self.d.vector(index)}, {"Out": array})

    def _slice_array(self, operation: Operation, seen: Seen) -> None:
        d, (variable,) = self.d, operation.writes()
        array, starts, *ends = (self.names(name) for name in operation.reads())
        if not ends:  # One member, whose place is all that the legacy op reads.
            ends = [[d.op("scale", {"bias": 1.0}, X=starts[0])]]
            d.types[ends[0][0]] = TensorType(d.dtype(starts[0]), d.dims(starts[0]))
        is_dense = operation.type == "slice_array_dense"
        self._cut(array, starts, ends[0], self._variable(variable, variable), is_dense)
        self.bind(variable, [variable])

    def _cut(
        self, array: list[str], starts: list[str], ends: list[str], into: str, one: bool
    ) -> None:
        attrs = {"axes": [0], "inferflags": [-1], "decreaseaxis": [0] if one else []}
        inputs = {"input": array, "starts": starts, "ends": ends}
        write_whole(PendingOp("slice", inputs, {"": [into]}, attrs, set(), None), self.d)

    def _pop(self, operation: Operation, seen: Seen) -> None:
        if (index := operation.attrs.get("index", -1)) != -1:
            raise NoLegacyForm(f"only the last member can be popped, not that at {index}")
        d, array, (rest, member) = self.d, self.names(operation.reads()[0]), operation.writes()
        first, last, end = ([d.constant([n], INT32)] for n in (0, -1, 2**31 - 1))
        self._cut(array, last, end, self._variable(member, member), one=True)
        self._cut(array, first, last, self._variable(rest, rest), one=False)
        d.copy(rest, array[0])
        self.bind(member, [member])

    def _select(self, operation: Operation, seen: Seen) -> None:
        mask, *choices = (self.names(name)[0] for name in operation.reads())
        (variable,) = operation.writes()
        self.d.add(
            "select_input",
            {"X": choices, "Mask": mask},
            {"Out": self._variable(variable, variable)},
        )
        self.bind(variable, [variable])

    def _condition(self, variable: str) -> str:
        (name,) = self.names(variable)
        declared = self.declared.variables[variable]
        self.d.types[name] = TensorType(declared.dtype or BOOL, None)
        return self.d.cast(name, BOOL)

    def _branch(self, operation: Operation, seen: Seen) -> None:
        """Two blocks under opposite conditions, then a choice between their results."""
        d, condition = self.d, self._condition(operation.reads()[0])
        opposite, mask = d.op("logical_not", X=condition), d.cast(condition, INT32)
        sides = []
        for block, test in zip(operation.blocks, (condition, opposite)):
            side = [self._variable(variable) for variable in operation.writes()]
            with d.inside(Block()) as written:
                self.translate_block(block)
                for result, name in zip(block.results, side):
                    for value in self.names(result):
                        d.copy(value, name)
            attrs = {"is_scalar_condition": True}
            d.add("conditional_block", {"Cond": test}, {}, attrs, (written,))
            sides.append(side)
        for variable, true, false in zip(operation.writes(), *sides):
            inputs = {"X": [false, true], "Mask": [mask]}
            d.add("select_input", inputs, {"Out": self._variable(variable, variable)})
            self.bind(variable, [variable])

    def _loop(self, operation: Operation, seen: Seen) -> None:
        """The loop's values become variables of the outer block, which the body assigns last."""
        d, (body,), (condition, *firsts) = self.d, operation.blocks, operation.reads()
        going = self._copied(self._condition(condition), condition)
        carried = [self._variable(variable, variable) for variable in operation.writes()]
        for first, name in zip(firsts, carried):
            d.copy(self.names(first)[0], name)
        with d.inside(Block()) as written:
            for argument, name in zip(body.arguments, carried):
                self._hold(argument, [name])
            self.translate_block(body)
            following = {}
            for result, name in zip(body.results, (going, *carried)):
                for value in self.names(result):
                    if value != name:  # One that is carried too may be assigned before it is read.
                        following[name] = self._copied(value, result) if value in carried else value
            for name, value in following.items():
                d.copy(value, name)
        d.add("while", {"Condition": going}, {}, None, (written,))
        for variable in carried:
            self.bind(variable, [variable])


_STRUCTURE = {
    "builtin.combine": FromPir._combine,
    "builtin.split": FromPir._unpack,
    "builtin.slice": FromPir._unpack,
    "create_array": FromPir._new_array,
    "array_write_": FromPir._write_to_array,
    "slice_array": FromPir._slice_array,
    "slice_array_dense": FromPir._slice_array,
    "array_pop": FromPir._pop,
    "select_input": FromPir._select,
    "if": FromPir._branch,
    "while": FromPir._loop,
}
