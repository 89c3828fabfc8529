"""From a graph to a library's object file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oarlock.core.graph import Graph
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.codegen.jit import Request
from oarlock.engines.native.codegen.linker import MachineCode
from oarlock.engines.native.library.coverage import Coverage, CoverageSearch
from oarlock.engines.native.library.interface import Interface
from oarlock.engines.native.library.objects import write_object
from oarlock.engines.native.library.platforms import Platform, Variant
from oarlock.engines.native.library.shapes import InputRanges, rules_of
from oarlock.engines.native.library.stages import flatten
from oarlock.engines.native.library.tables import PlannedVariant, Tables
from oarlock.engines.native.preparation import compile_runtime, prepare
from oarlock.engines.native.runtime.entries import Entries
from oarlock.engines.native.schedule.launches import literal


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
    entries, planned = Entries(compile_runtime(here), here), []
    for variant in variants:
        prepared, segments = prepare(graph, variant.target, precision, is_standalone=True)
        stages = flatten(prepared.executor)
        coverage = CoverageSearch(stages, segments, inputs, entries, kernels).run()
        planned.append(PlannedVariant(variant, stages, coverage))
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
