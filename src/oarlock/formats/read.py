"""Locate a model and parse it into a program: Paddle's, ONNX or a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from oarlock import limits
from oarlock.errors import ModelError, OarlockError, UnsupportedError
from oarlock.formats.checkpoint import Checkpoint, read_checkpoint
from oarlock.formats.checkpoint_files import PROCESSOR_FILES
from oarlock.formats.files import File, Folder
from oarlock.formats.legacy import read_legacy
from oarlock.formats.lite import container
from oarlock.formats.locate import ModelFiles, Source, is_onnx_name, locate
from oarlock.formats.onnx.graph import OnnxProgram
from oarlock.formats.pir import read_pir
from oarlock.formats.program import Program, Variable
from oarlock.formats.snapshot import Snapshot
from oarlock.formats.sniff import kind_of, quoted_start, refuse_impostor
from oarlock.formats.weights import read_weights

__all__ = ["AnyProgram", "Source", "read_model", "read_outline"]

AnyProgram: TypeAlias = Program | OnnxProgram | Checkpoint

SIDE_FILES = ("inference.yml", "inference.yaml", "infer_cfg.yml", "deploy.yaml", "model.yml")


def read_model(source: Source, params: Source | None = None) -> AnyProgram:
    """Read a model from a folder, a file, a prefix, a tar archive, bytes or an hf:// address.

    `params` is the weights' file, folder or bytes, where they are not beside the program.
    """
    return read_files(locate(source, params))


def read_outline(source: Source) -> tuple[AnyProgram, list[Variable]]:
    """A model's program with no weights in it, and what it declares of them. It cannot run."""
    return _read(locate(source, None), with_weights=False)


def read_files(located: ModelFiles) -> AnyProgram:
    return read_snapshot(Snapshot(located))


def read_snapshot(snapshot: Snapshot) -> AnyProgram:
    files = snapshot.watched
    program, _ = _read(files, with_weights=True)
    if isinstance(program, Program):
        _declare_weights(program)
    names = PROCESSOR_FILES if isinstance(program, Checkpoint) else SIDE_FILES
    program.side_files = _side_files(files.folder, names)
    program.files, program.sources = snapshot, snapshot.paths()
    return program


def _read(files: ModelFiles, with_weights: bool) -> tuple[AnyProgram, list[Variable]]:
    if files.is_checkpoint:
        return read_checkpoint(files), []
    kind = kind_of(files.program.head)
    if kind == "onnx" or (kind == "unknown" and is_onnx_name(files.name)):
        from oarlock.formats.onnx.read import read_onnx  # importing onnx is slow

        with _naming(files.program):
            return read_onnx(files, with_weights)
    refuse_impostor(files.program)
    if not _is_lite(files):
        return _read_paddle(files, with_weights)
    with _naming(files.program):
        return container.read_lite(files, with_weights)


def _is_lite(files: ModelFiles) -> bool:
    kind = kind_of(files.program.head)
    if kind in ("json", "protobuf"):
        return False
    return kind in ("lite", "split lite") or files.name.endswith(".nb")


def _read_paddle(files: ModelFiles, with_weights: bool) -> tuple[Program, list[Variable]]:
    file = files.program
    kind = kind_of(file.head)
    if kind not in ("json", "protobuf"):
        raise ModelError(
            f"{file.label} is not a Paddle program or an ONNX model: it starts with "
            f"{quoted_start(file.head)}. If it is encrypted, decrypt it and pass the bytes."
        )
    limits.PROGRAM_BYTES.check(len(file.data), file.label)
    with _naming(file):
        program, stored = (read_pir if kind == "json" else read_legacy)(file.data)
        for port in program.inputs:
            if port.variable.dtype is None:
                raise UnsupportedError(f"input {port.name!r} has an element type that NumPy lacks")
    if kind == "protobuf" and files.name in ("__model__", "model"):
        program.format = "fluid"
    if with_weights:
        program.weights = read_weights(files, stored)
    if container.is_optimized_by_lite(program):
        program.format, program.version = "Lite protobuf", None
        container.adopt(program)
    return program, stored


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


def _side_files(folder: Folder, names: Sequence[str]) -> dict[str, bytes]:
    files = {name: folder.open(name) for name in names if folder.has(name)}
    for file in files.values():
        limits.PROGRAM_BYTES.check(len(file.data), file.label)
    return {name: bytes(file.data) for name, file in files.items()}


@contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except OarlockError as error:
        raise type(error)(f"{file.label}: {error}") from None
