"""Flattens a prepared model into the list of stages that a library goes through."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.core.graph import Value
from oarlock.core.ops.control import If
from oarlock.core.types import BOOL
from oarlock.engines.native.base.ports import SegmentPorts
from oarlock.engines.native.executor import GraphExecutor, NumpyRunner, RegionsRunner
from oarlock.errors import UnsupportedError

_MOST_NAMED = 5


class SegmentStage(NamedTuple):
    ports: SegmentPorts
    inputs: list[Value]
    outputs: list[Value]


class Skip(NamedTuple):
    """Skips that many stages: always, or if there is a condition, unless it holds."""

    condition: Value | None
    stages: int


class Alias(NamedTuple):
    """Makes a branch's result that of the `If`."""

    source: Value
    target: Value


LibraryStage = SegmentStage | Skip | Alias


class StageList(NamedTuple):
    inputs: list[Value]
    stages: list[LibraryStage]
    outputs: list[Value]


def flatten(executor: GraphExecutor) -> StageList:
    """Refuses whatever only Python can run."""
    lacking: list[str] = []
    stages = _stages(executor, lacking)
    if lacking:
        named, more = lacking[:_MOST_NAMED], len(lacking) - _MOST_NAMED
        raise UnsupportedError(
            f"a library needs a kernel for every op, and these have none: {'; '.join(named)}"
            + f"; and {more} more" * (more > 0)
        )
    return StageList(executor.inputs, stages, executor.outputs)


def _stages(executor: GraphExecutor, lacking: list[str]) -> list[LibraryStage]:
    stages: list[LibraryStage] = []
    for runner, inputs, outputs, _ in executor.actions:
        if isinstance(runner, NumpyRunner):
            dtype = (inputs or outputs)[0].dtype
            lacking.append(f"{runner.node.describe()}, as {runner.node.op.name} on {dtype}")
        elif not isinstance(runner, RegionsRunner):
            stages.append(SegmentStage(runner.ports, inputs, outputs))
        elif not isinstance(runner.op, If):
            raise UnsupportedError(f"a library cannot have loops yet, such as {runner.name}")
        elif inputs[0].dtype != BOOL or any(value.type.is_list for value in outputs):
            lacking.append(f"{runner.name}, as a branch on {inputs[0].dtype} or with lists")
        else:
            then, otherwise = (
                [*_stages(branch, lacking), *map(Alias, branch.outputs, outputs)]
                for branch in runner.regions
            )
            stages += [
                Skip(inputs[0], len(then) + 1),
                *then,
                Skip(None, len(otherwise)),
                *otherwise,
            ]
    return stages
