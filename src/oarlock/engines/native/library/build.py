"""From a graph to a library's object file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oarlock.core.graph import Graph
from oarlock.core.ops.control import Loop
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.codegen.jit import Request
from oarlock.engines.native.codegen.linker import MachineCode
from oarlock.engines.native.executor import GraphExecutor, NumpyRunner, RegionsRunner
from oarlock.engines.native.library.coverage import Coverage, CoverageSearch
from oarlock.engines.native.library.interface import Interface
from oarlock.engines.native.library.objects import write_object
from oarlock.engines.native.library.platforms import Platform, Variant
from oarlock.engines.native.library.shapes import InputRanges, rules_of
from oarlock.engines.native.library.tables import PlannedVariant, Tables
from oarlock.engines.native.preparation import compile_runtime, prepare
from oarlock.engines.native.runtime.entries import Entries
from oarlock.engines.native.schedule.launches import literal
from oarlock.errors import UnsupportedError


class BuiltLibrary(NamedTuple):
    coverage: Coverage  # of the first variant
    rules: list[str]  # on sizes, beyond their ranges
    weight_bytes: int


class _KernelNames(dict[tuple[Request, InstructionSet], str]):
    """A compiler for templates that only names their kernels. They are compiled together, later."""

    def __call__(
        self, requests: Sequence[Request], isa: InstructionSet, threads: int
    ) -> list[MachineCode]:
        names = (
            self.setdefault((x, isa), f"{x.generator.__name__.strip('_')}.{len(self)}")
            for x in requests
        )
        return [MachineCode(name, b"") for name in names]


def build_library(
    path: Path,
    name: str,
    graph: Graph,
    inputs: Sequence[InputRanges],
    precision: str,
    where: Platform,
    variants: Sequence[Variant],
) -> BuiltLibrary:
    here, kernels = current_target().isa, _KernelNames()
    entries, planned = Entries(compile_runtime(here, 1), here), []
    for variant in variants:
        prepared, segments = prepare(graph, variant.target, precision, is_standalone=True)
        _refuse_python(prepared.executor)
        coverage = CoverageSearch(prepared.executor, segments, inputs, entries, kernels).run()
        planned.append(PlannedVariant(variant, prepared.executor, coverage))
    tables, coverage = Tables(planned, list(kernels.values())), planned[0].coverage
    rules = rules_of(inputs, coverage.taken)
    no_plan = literal("; ".join(["the model cannot run on these sizes", *rules]))
    functions = Interface(name, tables, variants, inputs, len(graph.outputs), no_plan).functions(
        where
    )
    public = [each for each in functions if each.startswith(f"{name}_")]
    functions |= {own: request.write(request, isa) for (request, isa), own in kernels.items()}
    write_object(path, where, functions, public, list(kernels.values()), tables.blob)
    return BuiltLibrary(coverage, rules, tables.weight_bytes)


def _refuse_python(executor: GraphExecutor) -> None:
    lacking = []
    for runner, *_ in executor.actions:
        if isinstance(runner, RegionsRunner):
            kind = "loops" if isinstance(runner.op, Loop) else "branches"
            raise UnsupportedError(f"a library cannot have {kind} yet, such as {runner.name}")
        if isinstance(runner, NumpyRunner):
            node = runner.node
            dtype = (node.inputs or node.outputs)[0].dtype
            lacking.append(f"{node.describe()}, as {node.op.name} on {dtype}")
    if lacking:
        more = f"; and {len(lacking) - 5} more" if lacking[5:] else ""
        raise UnsupportedError(
            f"a library needs a kernel for every op, and these have none: "
            f"{'; '.join(lacking[:5])}{more}"
        )
