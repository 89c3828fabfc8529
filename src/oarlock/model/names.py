"""The tensors that users can ask for by name, and suggestions for a wrong name."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from oarlock.errors import InputError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.program import Program, Variable
from oarlock.formats.read import AnyProgram
from oarlock.frontends.programs import expansions

_MOST_SHOWN = 4


def named_tensors(program: AnyProgram) -> dict[str, Variable]:
    """The inputs, the outputs, and the results of the ops outside branches and loops."""
    if isinstance(program, Checkpoint):
        types = (each for found in expansions(program, {}) for each in found.results.items())
        return {
            n: Variable(n, "tensor", x.dtype, tuple(s or -1 for s in x.shape)) for n, x in types
        }
    declared = program.block.variables if isinstance(program, Program) else program.graph.declared
    written = (name for _, names in op_results(program) for name in names)
    known = {name: declared.get(name, Variable(name)) for name in written}
    known |= {port.name: port.variable for port in (*program.inputs, *program.outputs)}
    return {name: variable for name, variable in known.items() if variable.kind == "tensor"}


def check_names(program: AnyProgram, names: Iterable[str]) -> None:
    known = named_tensors(program)
    for name in names:
        if name not in known:
            raise InputError(
                f"the model computes no tensor {name!r} outside branches and loops"
                f"{suggestions(program, name)} `oarlock inspect --tensors` lists them all."
            )


def suggestions(program: AnyProgram, wrong: str) -> str:
    """The end of a sentence about a wrong name: names like it, and the results of ops like it."""
    known = named_tensors(program)
    near = difflib.get_close_matches(wrong, known)
    text = f"; did you mean {' or '.join(map(repr, near))}?" if near else "."
    by_type: dict[str, list[str]] = defaultdict(list)
    used = _used(program)  # which leaves out the results that only training needs
    for op_type, names in op_results(program):
        if tensors := [name for name in names if name in known and name in used]:
            by_type[op_type].append(tensors[0])
    if op_type := _nearest_type(wrong, list(by_type)):
        *earlier, last = map(repr, by_type[op_type])
        if len(earlier) >= _MOST_SHOWN:
            earlier[_MOST_SHOWN - 1 :] = ["..."]
        ops = f"{len(by_type[op_type])} {op_type} ops give" if earlier else f"{op_type} op gives"
        text += f" Its {ops} {', '.join([*earlier, last])}."
    return text


def _nearest_type(wrong: str, op_types: Sequence[str]) -> str:
    """Paddle names a tensor after its op, so `softmax_0.tmp_0` is looked for as `softmax`."""
    plain = {_letters(op_type): op_type for op_type in op_types}
    stem = _letters(re.sub(r"[_.]\d.*", "", wrong))
    containing = sorted((name for name in plain if len(stem) > 2 and stem in name), key=len)
    found = containing or difflib.get_close_matches(stem, plain, cutoff=0.75)
    return plain[found[0]] if found else ""


def _letters(name: str) -> str:
    return name.lower().replace("_", "")


def op_results(program: AnyProgram) -> list[tuple[str, list[str]]]:
    """The type and the results of each op outside branches and loops."""
    if isinstance(program, Checkpoint):
        return [("layers", list(found.results)) for found in expansions(program, {})]
    if isinstance(program, Program):
        return [(operation.type, operation.writes()) for operation in program.block.operations]
    return [(node.type, list(filter(None, node.outputs))) for node in program.graph.nodes]


def _used(program: AnyProgram) -> set[str]:
    if isinstance(program, Checkpoint):
        return set()
    ops = program.block.walk() if isinstance(program, Program) else program.graph.walk()
    return {port.variable.name for port in program.outputs}.union(*(op.reads() for op in ops))
