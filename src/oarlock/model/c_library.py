"""Writes a model as a C library, and verifies that against the reference engine."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.core.graph import Graph
from oarlock.core.liveness import prune
from oarlock.core.ops.integer import CenteredProduct, Saturate
from oarlock.core.ops.quantize import Quantize
from oarlock.core.types import Array, DType, show
from oarlock.engines.native.library.build import BuiltLibrary, build_library
from oarlock.engines.native.library.platforms import Platform, Variant, variants_for
from oarlock.engines.native.library.shapes import InputRanges, show_sizes
from oarlock.engines.native.library.sources import CTensor, render_sources
from oarlock.engines.native.library.structures import MOST_AXES
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.read import AnyProgram
from oarlock.frontends.programs import lower_program
from oarlock.model.c_program import CProgram, MissingTool
from oarlock.model.peers import Feed
from oarlock.model.verification import NOT_ASKED, Verdict, Verifier, keep_earlier_output
from oarlock.model.write_guard import WriteGuard
from oarlock.staging import errors_naming, staged


class LibraryRequest(NamedTuple):
    name: str
    where: Platform
    shapes: Mapping[str, Sequence[range]]
    precision: str = "float32"
    variants: Sequence[str] = ()  # by default, all that the precision can use
    is_verified: bool = True
    sample: Mapping[str, Any] | None = None


class WrittenLibrary(NamedTuple):
    built: BuiltLibrary
    verdicts: dict[str, Verdict]  # by variant


class _CannotRun(Exception):
    """The processor lacks a variant's instructions."""


def write_library(
    program: AnyProgram, folder: Path, request: LibraryRequest, guard: WriteGuard
) -> WrittenLibrary:
    if isinstance(program, Checkpoint):
        raise program.unwritable()
    name, where = request.name, request.where
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(
            f"a library's name starts its C functions' names, so it cannot be {name!r}"
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the folder to write to")
    graph, inputs = _lowered(program, request.shapes)
    variants = _chosen_variants(graph, request)
    path = folder / f"{name}.o"
    for file in (path, folder / f"{name}.h", folder / f"{name}_example.c"):
        guard.check(file)
    with staged(path) as draft:
        with errors_naming(path):
            built = build_library(draft, name, graph, inputs, request.precision, where, variants)
        examples = built.coverage.example
        sources = render_sources(
            name,
            where,
            precision=request.precision,
            variants=[variant.name for variant in variants],
            rules=built.rules,
            inputs=[
                CTensor(x.name, x.dtype, f"[{', '.join(map(show_sizes, x.sizes))}]", example)
                for x, example in zip(inputs, examples)
            ],
            outputs=[
                CTensor(port.name, value.dtype, show(value.type.dims))
                for port, value in zip(program.outputs, graph.outputs)
            ],
        )
        with errors_naming(path):
            for file_name, text in sources.items():
                draft.with_name(file_name).write_text(text, "ascii")
        verdicts = dict.fromkeys((variant.name for variant in variants), NOT_ASKED)
        if request.is_verified:
            shapes: dict[str, Any] = {x.name: shape for x, shape in zip(inputs, examples)}
            if request.sample is not None:
                shapes = {x.name: (None,) * len(x.sizes) for x in inputs}
            precision = "int8" if _is_quantized(graph) else request.precision
            verifier = Verifier(program, shapes, request.sample, precision, "compile")
            dtypes = [value.dtype for value in graph.outputs]
            verdicts = _verdicts(verifier, draft.parent, request, list(verdicts), dtypes)
            keep_earlier_output(path, draft, verdicts.values(), "compile")
    return WrittenLibrary(built, verdicts)


def _lowered(
    program: AnyProgram, shapes: Mapping[str, Sequence[range]]
) -> tuple[Graph, list[InputRanges]]:
    """The graph for those shapes, with plain inputs and outputs, and its inputs."""
    ranges = {x.name: _ranges(x.name, x.variable.dims, shapes.get(x.name)) for x in program.inputs}
    fixed = {
        name: tuple(x[0] if len(x) == 1 else None for x in own) for name, own in ranges.items()
    }
    lowered = lower_program(program, fixed)
    if lowered.has_fixed_sizes:
        for port in program.inputs:
            declared = zip(port.variable.dims or (), ranges[port.name])
            if any(size >= 0 and [size] != list(asked[:2]) for size, asked in declared):
                raise InputError(
                    f"input {port.name!r} is fixed to {list(port.variable.dims or ())}"
                )
    if ragged := [lowered.input_names[x.input] for x in lowered.offsets if x.required]:
        raise UnsupportedError(f"a library cannot take ragged inputs yet, such as {ragged[0]!r}")
    graph = lowered.graph
    del graph.inputs[len(program.inputs) :], graph.outputs[len(program.outputs) :]
    prune(graph)
    return graph, [InputRanges(x, value.dtype, ranges[x]) for x, value in zip(ranges, graph.inputs)]


def _ranges(
    name: str, declared: Sequence[int] | None, asked: Sequence[range] | None
) -> list[range]:
    if asked is None:
        if declared is None or any(size < 0 for size in declared[1:]):
            example = ",".join(str(n) if n >= 0 else "1..64" for n in declared or (-1,))
            raise InputError(
                f"input {name!r} has dynamic sizes. Give each a size or a range, as in "
                f"`input_shape=` {name}={example}"
            )
        asked = [range(abs(size), abs(size) + 1) for size in declared]  # A dynamic batch is 1.
    if declared is not None and len(asked) != len(declared):
        raise InputError(
            f"input {name!r} has rank {len(declared)}, as {list(declared)}, not {len(asked)}"
        )
    if len(asked) > MOST_AXES:
        raise UnsupportedError(
            f"input {name!r} has rank {len(asked)}, and the limit is {MOST_AXES}"
        )
    return list(asked)


def _is_quantized(graph: Graph) -> bool:
    return any(isinstance(node.op, Quantize | Saturate | CenteredProduct) for node in graph.walk())


def _chosen_variants(graph: Graph, request: LibraryRequest) -> list[Variant]:
    variants = variants_for(request.where, request.precision, _is_quantized(graph))
    names = [variant.name for variant in variants]
    if unknown := [name for name in request.variants if name not in names]:
        raise InputError(
            f"there is no variant {unknown[0]!r} of this model in {request.precision} for "
            f"{request.where}; choose among {', '.join(names)}"
        )
    return [variant for variant in variants if variant.name in (request.variants or names)]


def _verdicts(
    verifier: Verifier,
    library: Path,
    request: LibraryRequest,
    variants: Sequence[str],
    dtypes: Sequence[DType],
) -> dict[str, Verdict]:
    def run(program: CProgram, number: int, feed: Feed) -> list[Array]:
        inputs = [feed[port.name] for port in verifier.source.inputs]
        if (outputs := program.run(inputs, dtypes, number)) is None:
            raise _CannotRun
        return outputs

    verdicts = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        try:
            program = CProgram(library, request.name, request.where, Path(work))
            for number, name in enumerate(variants):
                try:
                    verdicts[name] = verifier.compare(partial(run, program, number), f"on {name}, ")
                except _CannotRun:
                    verdicts[name] = Verdict(False, "not run, because this processor lacks it")
        except MissingTool as lack:
            return dict.fromkeys(variants, Verdict(False, f"not run, because {lack}"))
    return verdicts
