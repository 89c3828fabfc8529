"""From whatever names a model to its Program."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from oarlock import limits
from oarlock.errors import ModelError, OarlockError, UnsupportedError
from oarlock.formats.files import File, Folder
from oarlock.formats.legacy import read_legacy
from oarlock.formats.locate import ModelFiles, Source, locate
from oarlock.formats.pir import read_pir
from oarlock.formats.program import Program, Variable
from oarlock.formats.sniff import kind_of, refuse_impostor
from oarlock.formats.weights import read_weights

__all__ = ["Source", "read_model"]

_SIDE_FILES = ("inference.yml", "inference.yaml", "infer_cfg.yml", "deploy.yaml")


def read_model(source: Source, params: Source | None = None) -> Program:
    """Read a model from a folder, a file, a prefix, a tar archive, bytes or an hf:// address.

    `params` is the weights' file, folder or bytes, where they are not beside the program.
    """
    files = locate(source, params)
    refuse_impostor(files.program)
    program = _read_paddle(files)
    program.side_files = _side_files(files.folder)
    return program


def _read_paddle(files: ModelFiles) -> Program:
    file = files.program
    kind = kind_of(file.head)
    if kind not in ("json", "protobuf"):
        raise ModelError(
            f"{file.label} is not a Paddle program: it starts with {file.head[:8]!r}. "
            "If it is encrypted, decrypt it and pass the bytes."
        )
    limits.PROGRAM_BYTES.check(len(file.data), file.label)
    with _naming(file):
        program, stored = (read_pir if kind == "json" else read_legacy)(file.data)
        for port in program.inputs:
            if port.variable.dtype is None:
                raise UnsupportedError(f"input {port.name!r} has an element type that NumPy lacks")
    if kind == "protobuf" and files.name in ("__model__", "model"):
        program.format = "fluid"
    program.weights = read_weights(files, stored)
    _declare_weights(program)
    return program


def _declare_weights(program: Program) -> None:
    """Make the outermost block declare each weight as it is stored, and no other block."""
    for operation in program.block.walk():
        for block in operation.blocks:
            block.variables = {
                name: variable
                for name, variable in block.variables.items()
                if not (variable.persistable and name in program.weights)
            }
    for name, array in program.weights.items():
        program.block.variables[name] = Variable(name, "tensor", array.dtype, array.shape, 0, True)


def _side_files(folder: Folder) -> dict[str, bytes]:
    files = {name: folder.open(name) for name in _SIDE_FILES if folder.has(name)}
    for file in files.values():
        limits.PROGRAM_BYTES.check(len(file.data), file.label)
    return {name: bytes(file.data) for name, file in files.items()}


@contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except OarlockError as error:
        raise type(error)(f"{file.label}: {error}") from None
