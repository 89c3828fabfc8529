"""Open each generation of `.nb` file, and join its program and weights."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from oarlock import limits
from oarlock.errors import InputError, ModelError, UnsupportedError
from oarlock.formats.assemble import nest_blocks, take_ports
from oarlock.formats.cursor import Cursor
from oarlock.formats.lite import sequential, tables
from oarlock.formats.lite.inputs import complete_inputs
from oarlock.formats.locate import ModelFiles
from oarlock.formats.program import LITE_KERNEL, Block, Port, Program, Variable
from oarlock.formats.sniff import kind_of, refuse_impostor

# By meta version: the readers of the program and of the weights, and the first release to write it.
_GENERATIONS = {
    0: (sequential.read_blocks, sequential.read_joined_weights, (2, 3, 0)),
    1: (tables.read_blocks, tables.read_joined_weights, (2, 7, 0)),
    2: (tables.read_blocks, tables.read_streamed_weights, (2, 8, 0)),
}
_RELEASE = re.compile(rb"v?(\d+)\.(\d+)(?:\.(\d+))?")


class _Sections(NamedTuple):
    format: str
    version: tuple[int, int, int]
    blocks: list[Block]
    read_weights: Callable[[], dict[str, NDArray[Any]]]


def read_lite(files: ModelFiles, with_weights: bool) -> tuple[Program, list[Variable]]:
    """The program, and the weights that it declares and uses."""
    is_split = kind_of(files.program.head) == "split lite"
    sections = _split_files(files) if is_split else _single_file(files)
    weights = sections.read_weights() if with_weights else {}
    root = nest_blocks(sections.blocks)
    inputs, outputs = take_ports(root)
    persistable, written, stored = _persistable(sections.blocks), set[str](), {}
    for operation in root.walk():
        written.update(*operation.outputs.values())
        for name in (name for names in operation.inputs.values() for name in names):
            if name in persistable and name not in written:
                if with_weights and name not in weights:
                    raise ModelError(f"weight {name!r} of op {operation.type!r} is missing")
                stored[name] = persistable[name]
    program = Program(sections.format, "lite", sections.version, root, inputs, outputs, weights)
    adopt(program)
    # What an old file leaves blank reads as a bool with no dims.
    return program, [v if v.dims else Variable(v.name, persistable=True) for v in stored.values()]


def _single_file(files: ModelFiles) -> _Sections:
    if files.params is not None:
        raise InputError("a .nb file holds its own weights, so `params` must be left out")
    cursor = Cursor(files.program.data)
    meta_version = cursor.number("H")
    if meta_version not in _GENERATIONS:
        raise UnsupportedError(f".nb meta version {meta_version}; versions 0, 1 and 2 are read")
    read_blocks, read_weights, version = _GENERATIONS[meta_version]
    # A build from a checkout writes its commit here instead of a release.
    if release := _RELEASE.match(cursor.take(16)):
        version = (int(release[1]), int(release[2]), int(release[3] or 0))
    topology = cursor.take(cursor.number("Q"))
    limits.PROGRAM_BYTES.check(len(topology), "the program")
    rest = partial(read_weights, cursor.take(cursor.remaining))
    return _Sections(f"Lite .nb {meta_version}", version, read_blocks(topology), rest)


def _split_files(files: ModelFiles) -> _Sections:
    """The form before Lite 2.3: a program with no header, and its weights beside it."""
    limits.PROGRAM_BYTES.check(len(files.program.data), "the program")
    blocks = sequential.read_blocks(files.program.data)
    beside = partial(_weights_beside, files, list(_persistable(blocks)))
    return _Sections("Lite .nb in two files", (2, 0, 0), blocks, beside)


def _weights_beside(files: ModelFiles, names: list[str]) -> dict[str, NDArray[Any]]:
    if (joined := files.joined_weights()) is not None:
        refuse_impostor(joined)
        try:
            return sequential.read_joined_weights(joined.data)
        except ModelError as error:
            raise ModelError(f"in {joined.label}, {error}") from None
    folder = files.weights_folder
    present = [name for name in names if folder.has(f"{name}.nb")]
    if names and not present:
        raise files.missing_weights()
    return {name: sequential.read_loose_weight(folder.open(f"{name}.nb").data) for name in present}


def is_optimized_by_lite(program: Program) -> bool:
    """Lite's converter can write protobuf too, with all its fusions inside."""
    return any(LITE_KERNEL in operation.attrs for operation in program.block.operations)


def adopt(program: Program) -> None:
    """Repair what Lite's converter leaves out of a program's declarations, or leaves wrong."""
    program.dialect = "lite"
    _declare_where_shared(program)
    program.inputs = complete_inputs(program)
    program.block.variables.update((port.name, port.variable) for port in program.inputs)
    program.outputs = [Port(p.name, program.block.variables[p.name]) for p in program.outputs]


def _persistable(blocks: list[Block]) -> dict[str, Variable]:
    variables = (variable for block in blocks for variable in block.variables.values())
    tensors = (v for v in variables if v.persistable and v.kind == "tensor")
    return {v.name: v for v in tensors if v.name not in ("feed", "fetch")}


def _declare_where_shared(program: Program) -> None:
    """Give Lite's one flat scope the meaning of Paddle's nested ones.

    Lite declares a name again in every block that uses it, and gives one name to unrelated tensors
    to save memory. So a name is local only where no other block has it, and keeps its dims only
    where one op writes it. Dims below rank 2 go too: Lite blurs unknown, 0-D and [1].
    """
    root = program.block
    blocks = root.nested()
    declared = {name: v for block in blocks for name, v in block.variables.items()}
    writers = Counter(n for op in root.walk() for n in op.writes())
    used = [_names_used(block) for block in blocks]
    used[0].update(dict.fromkeys(port.name for port in program.inputs + program.outputs))
    users = Counter(name for names in used for name in names)
    for block in blocks:
        block.variables = {}
    for block, names in zip(blocks, used):
        for name in names:
            owner = block if users[name] == 1 else root
            old = declared.get(name) or Variable(name)
            dims = old.dims if writers[name] == 1 and len(old.dims or ()) > 1 else None
            owner.variables[name] = Variable(name, old.kind, None, dims, None)


def _names_used(block: Block) -> dict[str, None]:
    slots = (
        names for op in block.operations for names in (*op.inputs.values(), *op.outputs.values())
    )
    return dict.fromkeys(name for names in slots for name in names)
