"""Find a model's program and weights, given a folder, a file, a prefix, an archive or bytes."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from oarlock import limits
from oarlock.errors import InputError, ModelError
from oarlock.formats.checkpoint_files import CONFIG, INDEX, WEIGHTS, has_checkpoint, names_a_family
from oarlock.formats.files import (
    DiskFolder,
    File,
    Folder,
    MemoryFolder,
    encodable_path,
    open_file,
)
from oarlock.formats.hub import open_address
from oarlock.formats.published import likely_name, open_published, published_name
from oarlock.formats.sniff import head_text, kind_of, refuse_impostor

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview"

# In order of preference: Paddle 3 writes both .json and .pdmodel for one model, and reads .json.
_PROGRAM_SUFFIXES = (".json", ".pdmodel", ".nb", ".onnx")
_PROGRAM_KINDS = ("protobuf", "json", "lite", "split lite", "onnx")
_FLUID_PROGRAMS = ("__model__", "model")
_FLUID_WEIGHTS = ("__params__", "params", "weights")
SPLIT_LITE_PROGRAM = "__model__.nb"
SPLIT_LITE_WEIGHTS = "param.nb"
_HUB = "hf://"
_SEARCH_DEPTH = 3
_SEARCH_FOLDERS = 500


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """A program, and where its weights and side files may be."""

    program: File
    name: str  # of the program's file; empty for bytes
    folder: Folder
    params: File | Folder | None = None  # what the caller named
    archive: File | None = None  # that holds `folder`

    @property
    def is_checkpoint(self) -> bool:
        return self.name == CONFIG and not _is_program(self.folder, CONFIG)

    def joined_weights(self) -> File | None:
        """The one file that holds every weight, if there is one."""
        if self.params is not None:
            return self.params if isinstance(self.params, File) else None
        stem = _stem(self.name)
        names = [f"{stem}.pdiparams"]
        if self.name == SPLIT_LITE_PROGRAM:
            names = [SPLIT_LITE_WEIGHTS]
        elif stem in _FLUID_PROGRAMS:
            names += _FLUID_WEIGHTS
        return next((self.folder.open(name) for name in names if self.folder.has(name)), None)

    def stray_weights(self) -> File | None:
        """The only weights file beside a lone program. Fluid let that file have any name."""
        if self.params is not None or self.name != "__model__":
            return None
        folder = self.folder
        others = (name for name in folder.files() if not is_onnx_name(name))
        names = [name for name in others if kind_of(folder.head(name)) == "weights"]
        return folder.open(names[0]) if len(names) == len(_programs_in(folder)) == 1 else None

    @property
    def weights_folder(self) -> Folder:
        return self.params if isinstance(self.params, Folder) else self.folder

    def missing_weights(self) -> ModelError:
        if not self.name:
            return ModelError("this program needs weights: pass them as `params`")
        stem = _stem(self.name)
        usual = "__params__" if self.name == stem else f"{stem}.pdiparams"
        usual = SPLIT_LITE_WEIGHTS if self.name == SPLIT_LITE_PROGRAM else usual
        message = (
            f"the weights of {self.program.label} are missing: expected {usual} beside it, or one "
            "file for each weight. If they are elsewhere, pass their path as `params`."
        )
        if self.folder.has(f"{stem}.pdparams"):
            message += f" {stem}.pdparams is a training checkpoint; export an inference model."
        return ModelError(message)


def locate(source: Source, params: Source | None) -> ModelFiles:
    named = None if params is None else _open(params, "the weights")
    if isinstance(source, str) and source.startswith(_HUB):
        return _from_hub(source, named)
    if isinstance(source, (bytes, bytearray, memoryview)):
        file = _from_bytes(source, "the model")
        return _from_file(file, "", MemoryFolder(file.label, {}), named)
    path = _as_path(source)
    if os.path.isdir(path):
        return _search(DiskFolder(path), named)
    beside = DiskFolder(path.parent)
    if os.path.exists(path):
        return _from_file(open_file(path), path.name, beside, named)
    if name := _program_with_stem(beside, path.name):
        return ModelFiles(beside.open(name), name, beside, named)
    if isinstance(source, str) and (name := published_name(source)):
        return _search(open_published(name), named)
    raise _nothing_at(str(path), likely_name(str(path)))


def _from_hub(address: str, params: File | Folder | None) -> ModelFiles:
    folder, name = open_address(address)
    if not name:
        return _search(folder, params)
    if folder.has(name):
        return _from_file(folder.open(name), name, folder, params)
    if program := _program_with_stem(folder, name):
        return ModelFiles(folder.open(program), program, folder, params)
    raise _nothing_at(address)


def _nothing_at(place: str, likely: str | None = None) -> ModelError:
    hint = f". Did you mean {likely}? `oarlock models` lists the published names" if likely else ""
    return ModelError(f"no model at {place}: it is not a folder, a file or a model's prefix{hint}")


def _open(source: Source, role: str) -> File | Folder:
    if isinstance(source, (bytes, bytearray, memoryview)):
        return _from_bytes(source, role)
    if isinstance(source, str) and source.startswith(_HUB):
        folder, name = open_address(source)
        return folder.open(name) if name else folder
    path = _as_path(source)
    return DiskFolder(path) if os.path.isdir(path) else open_file(path)


def _as_path(source: str | os.PathLike[str]) -> Path:
    if not isinstance(source, (str, os.PathLike)):
        raise InputError(f"expected a path or bytes, but got {type(source).__name__}")
    return encodable_path(os.path.expanduser(os.fsdecode(source)))


def _from_bytes(data: bytes | bytearray | memoryview, role: str) -> File:
    file = File(f"{role} given as bytes", memoryview(bytes(data)))
    limits.FILE_BYTES.check(len(file.data), file.label)
    return file


def _from_file(file: File, name: str, folder: Folder, params: File | Folder | None) -> ModelFiles:
    if name.endswith((".safetensors", INDEX)):
        if not folder.has(CONFIG):
            raise ModelError(f"{file.label} holds weights only, and {CONFIG} is not beside it")
        if not (name == WEIGHTS or (folder.has(INDEX) and not folder.has(WEIGHTS))):
            raise ModelError(f"a checkpoint's weights are {WEIGHTS} or its shards, not {name}")
        return ModelFiles(folder.open(CONFIG), CONFIG, folder, params)
    kind = kind_of(file.head)
    if kind == "archive":
        from oarlock.formats.archive import open_archive

        return replace(_search(open_archive(file), params), archive=file)
    stem = name.removesuffix(".pdiparams")
    if (
        stem != name
        and kind not in _PROGRAM_KINDS
        and (program := _program_with_stem(folder, stem))
        and not is_onnx_name(program)
    ):
        return ModelFiles(folder.open(program), program, folder, params or file)
    if kind != "onnx":
        refuse_impostor(file)
    is_weights = name == SPLIT_LITE_WEIGHTS or (kind == "weights" and not name.endswith(".nb"))
    if not is_weights:
        return ModelFiles(file, name, folder, params)
    programs = _programs_in(folder) if stem == name else []
    if len(programs) != 1:
        raise ModelError(
            f"{file.label} holds weights only, and its program (.pdmodel, .json or __model__) "
            "is not beside it. Name the program, and pass the weights as `params`."
        )
    return ModelFiles(folder.open(programs[0]), programs[0], folder, params or file)


def _search(top: Folder, params: File | Folder | None) -> ModelFiles:
    """Finds the one model under `top`: in Paddle's formats, or else in ONNX, or a checkpoint.

    A checkpoint that can be run comes before the models in the folders below it.
    """
    is_checkpoint = has_checkpoint(top) and names_a_family(top)
    for programs_in in (_programs_in, _onnx_files_in, _checkpoints_in):
        if (not is_checkpoint or programs_in(top)) and (found := _nearest(top, programs_in)):
            folder, name = found
            return ModelFiles(folder.open(name), name, folder, params)
    raise _no_model(top)


def _nearest(top: Folder, programs_in: Callable[[Folder], list[str]]) -> tuple[Folder, str] | None:
    """The one model in `top`, or else at the nearest depth below it that has any."""
    level = [top]
    for _ in range(_SEARCH_DEPTH + 1):
        found = [(folder, name) for folder in level for name in programs_in(folder)]
        if len(found) == 1:
            return found[0]
        if found:
            paths = [f"{folder.label[len(top.label) + 1 :]}/{name}" for folder, name in found]
            listed = ", ".join(path.lstrip("/") for path in paths[:8])
            cure = "Unpack it and name" if isinstance(top, MemoryFolder) else "Name"
            raise ModelError(f"{top.label} holds {len(found)} models ({listed}). {cure} one.")
        level = [child for folder in level for child in folder.folders()]
        if len(level) > _SEARCH_FOLDERS:
            break
    return None


def _no_model(top: Folder) -> ModelError:
    for folder in [top, *top.folders()[:_SEARCH_FOLDERS]]:
        for name in folder.files():
            if name.endswith(".pdparams"):
                refuse_impostor(folder.open(name))
    return ModelError(
        f"no model in {top.label}: expected a .pdmodel, .json, .nb, __model__ or .onnx file, "
        f"or {CONFIG} with {WEIGHTS}"
    )


def _programs_in(folder: Folder) -> list[str]:
    names = folder.files()
    if SPLIT_LITE_PROGRAM in names:  # the other .nb files are its weights
        return [SPLIT_LITE_PROGRAM]
    programs = [name for name in names if _is_program(folder, name)]
    duplicates = {f"{_stem(name)}.pdmodel" for name in programs if name.endswith(".json")}
    return [name for name in programs if name not in duplicates]


def _onnx_files_in(folder: Folder) -> list[str]:
    names = list(filter(is_onnx_name, folder.files()))
    return ["inference.onnx"] if "inference.onnx" in names else names


def _checkpoints_in(folder: Folder) -> list[str]:
    return [CONFIG] if has_checkpoint(folder) or names_a_family(folder) else []


def is_onnx_name(name: str) -> bool:
    return name.lower().endswith(".onnx")


def program_names(folder: Folder) -> list[str]:
    """The program file of every model directly in the folder, in any format."""
    return [name for name in folder.files() if is_onnx_name(name) or _is_program(folder, name)]


def is_model_file(folder: Folder, name: str) -> bool:
    """Whether it is a program or weights, by its name or, if it exists, its first bytes."""
    if name.lower().endswith(
        (".pdmodel", ".pdiparams", ".nb", ".onnx", ".onnx.data", ".safetensors")
    ):
        return True
    return folder.has(name) and (
        _is_program(folder, name) or kind_of(folder.head(name)) == "weights"
    )


def _is_program(folder: Folder, name: str) -> bool:
    """Whether the file is a program in one of Paddle's formats."""
    if is_onnx_name(name):
        return False
    if name == "__model__" or name.endswith((".pdmodel", ".nb")):
        return True
    if name.endswith(".json"):
        text = head_text(folder.head(name))
        if '"base_code"' in text or '"regions"' in text:
            return True
        # A damaged program is still the one to complain about, unless its .pdmodel can serve.
        stem = _stem(name)
        return folder.has(f"{stem}.pdiparams") and not folder.has(f"{stem}.pdmodel")
    return "model" in name.lower() and kind_of(folder.head(name)) == "protobuf"


def _program_with_stem(folder: Folder, stem: str) -> str | None:
    names = [stem + suffix for suffix in _PROGRAM_SUFFIXES]
    present = filter(folder.has, names)
    return next((name for name in present if is_onnx_name(name) or _is_program(folder, name)), None)


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]
