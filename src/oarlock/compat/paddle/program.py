"""`paddle.static.Program`: a loaded model, whose tensors can be listed and fetched by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oarlock.compat.absent import Partial
from oarlock.compat.precision import chosen_precision, cpu_precision
from oarlock.core.types import DType
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.program import Operation
from oarlock.formats.program import Program as ModelProgram
from oarlock.model import Model, Predictor
from oarlock.model.model import program_of
from oarlock.model.names import named_tensors


@dataclass(frozen=True)
class Variable(Partial):
    name: str
    shape: tuple[int, ...] | None = None
    dtype: DType | None = None
    lod_level: int = 0
    persistable: bool = False


class Operator(Partial):
    """It has Paddle 2's named slots and Paddle 3's numbered results."""

    def __init__(self, operation: Operation, variables: Mapping[str, Variable]) -> None:
        self._operation, self._variables = operation, variables
        self.type = operation.type
        self.input_names, self.input_arg_names = sorted(operation.inputs), operation.reads()
        self.output_names, self.output_arg_names = sorted(operation.outputs), operation.writes()

    def input(self, name: str) -> list[str]:
        return list(self._operation.inputs[name])

    def output(self, name: str) -> list[str]:
        return list(self._operation.outputs[name])

    def name(self) -> str:
        return self.type if "." in self.type else f"pd_op.{self.type}"

    def result(self, index: int) -> Variable:
        return self.results()[index]

    def results(self) -> list[Variable]:
        """A result that cannot be fetched has only a name, which `Executor.run` then refuses."""
        return [self._variables.get(name, Variable(name)) for name in self.output_arg_names]


@dataclass(frozen=True)
class Block(Partial):
    ops: list[Operator] = field(default_factory=list)
    vars: dict[str, Variable] = field(default_factory=dict)

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def var(self, name: str) -> Variable:
        if name not in self.vars:
            raise InputError(f"the block has no variable {name!r}")
        return self.vars[name]


class Program(Partial):
    """A loaded model's program, or else an empty one, since adding ops is not supported."""

    def __init__(self) -> None:
        self.blocks = [Block()]

    def global_block(self) -> Block:
        return self.blocks[0]

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def list_vars(self) -> list[Variable]:
        return [variable for block in self.blocks for variable in block.vars.values()]

    def clone(self, for_test: bool = False) -> Program:
        return self  # Nothing changes one.


class LoadedProgram(Program):
    def __init__(self, model: Model) -> None:
        source = program_of(model)
        if not isinstance(source, ModelProgram):
            raise UnsupportedError("Paddle does not load ONNX models: use oarlock.load")
        self._model, self._source = model, source
        self._predictors: dict[tuple[str, ...], Predictor] = {}
        self.feed_names = [info.name for info in model.inputs]
        self.fetch_names = [info.name for info in model.outputs]
        computed = named_tensors(source)
        self._weights = {name: w for name, w in source.weights.items() if name not in computed}
        declared = computed | {name: source.block.variables[name] for name in self._weights}
        variables = {
            name: Variable(name, x.dims, x.dtype, x.lod_level or 0, x.persistable)
            for name, x in declared.items()
        }
        self.blocks = [
            Block([Operator(operation, variables) for operation in block.operations])
            for block in source.block.nested()
        ]
        self.blocks[0].vars.update(variables)

    def fetch(self, feed: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
        """Runs the program. Like Paddle, it ignores feeds that the program has no variable for."""
        if fed := [n for n in feed if n in self.blocks[0].vars and n not in self.feed_names]:
            raise UnsupportedError(f"only the inputs {self.feed_names} can be fed, not {fed[0]!r}")
        results = {name: self._weights[name].copy() for name in names if name in self._weights}
        if computed := [name for name in dict.fromkeys(names) if name not in results]:
            predictor = self._predictor_for(computed)
            needed = {info.name for info in predictor.inputs}
            # With an input missing, a misspelt name belongs in the error.
            inputs = {name: feed[name] for name in needed} if needed <= feed.keys() else feed
            results.update(zip((info.name for info in predictor.outputs), predictor.run(inputs)))
        return [results[name] for name in names]

    def _predictor_for(self, names: list[str]) -> Predictor:
        inner = () if set(names) <= set(self.fetch_names) else tuple(sorted(names))
        if inner not in self._predictors:
            model = Model(self._source, list(inner)) if inner else self._model
            self._predictors[inner] = model.compile(
                precision=cpu_precision(model, chosen_precision())
            )
        return self._predictors[inner]
