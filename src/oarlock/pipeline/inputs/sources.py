"""Which files a run reads, and the arrays in them."""

from __future__ import annotations

import glob
import hashlib
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.formats.sniff import quoted_start
from oarlock.frontends.common.boundary import offsets_name
from oarlock.model import LoDTensor
from oarlock.pipeline.inputs.images import TIFF_MARKS, is_image
from oarlock.pipeline.inputs.paths import as_text

_ARRAY_SUFFIXES = (".npy", ".npz")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".jp2"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".heic", ".heif", ".avif", ".pdf"),
)
_NUMPY_ERRORS = (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, slots=True)
class Sample:
    """What one run of a model reads: a file, a page of one, or a file for each input of `names`."""

    paths: tuple[str, ...]  # none for an image in memory
    names: tuple[str, ...] = ()
    page: int | None = None  # from 1
    checksum: str | None = None  # of its files, if its results are to be saved
    alias: str | None = None  # what the user called it, if its file is a copy of a pipe

    @property
    def source(self) -> str:
        text = " ".join(map("=".join, zip(self.names, self.paths)) if self.names else self.paths)
        return as_text(self.alias or text)

    @property
    def label(self) -> str:
        source = self.source or "the input"
        return source if self.page is None else f"{source}, page {self.page}"

    @property
    def is_image(self) -> bool:
        """A document counts as one."""
        return not self.names and not "".join(self.paths).lower().endswith(_ARRAY_SUFFIXES)

    def record(self) -> dict[str, Any]:
        """The keys by which a record names it."""
        page = {} if self.page is None else {"page": self.page}
        return {"input": self.source or None, **page}

    def with_checksum(self) -> Sample:
        """A pipe has none, since it can be read only once."""
        if not all(map(os.path.isfile, self.paths)):
            return self
        digest = hashlib.sha256()
        try:
            for path in self.paths:
                with open(path, "rb") as file:
                    while chunk := file.read(1 << 20):
                        digest.update(chunk)
        except OSError:  # reading it for the run will report that
            return self
        return replace(self, checksum=digest.hexdigest()[:16])

    def read(self) -> list[bytes]:
        with reading_files():
            return [Path(path).read_bytes() for path in self.paths]


IN_MEMORY = Sample(())


@contextmanager
def reading_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {error.filename or 'it'}: {error.strerror}") from None


@dataclass(frozen=True)
class Samples:
    """A run's samples. Only their paths are held, since there may be millions."""

    paths: list[str]
    names: tuple[str, ...] = ()  # if given, the paths make up one sample
    aliases: Mapping[str, str] = field(default_factory=dict)  # by path

    def __len__(self) -> int:
        return 1 if self.names else len(self.paths)

    def __iter__(self) -> Iterator[Sample]:
        if self.names:
            return iter([Sample(tuple(self.paths), self.names)])
        return (Sample((path,), alias=self.aliases.get(path)) for path in self.paths)

    def where(self, wanted: Callable[[Sample], bool]) -> Samples:
        paths = [path for sample in self if wanted(sample) for path in sample.paths]
        return Samples(paths, self.names if paths else (), self.aliases)


def find_samples(
    arguments: Sequence[str], input_names: Sequence[str], written: Sequence[Path] = ()
) -> Samples:
    """Expand files, folders, globs and NAME=FILE pairs, passing over what the run itself writes."""
    pairs = [text.partition("=") for text in arguments]
    named = [(as_text(name), path) for name, _, path in pairs if path]
    named = [(name, path) for name, path in named if name in input_names]
    if named and not any(map(os.path.exists, arguments)):
        if len(dict(named)) < len(arguments):
            raise InputError(f"give each of {', '.join(input_names)} once, as NAME=FILE")
        names, paths = zip(*named)
        return Samples(list(paths), names)
    avoided = {os.path.abspath(path) for path in written}
    found: list[str] = []
    for argument in arguments:
        matches = list(_expand(argument, avoided))
        if not matches:
            raise InputError(f"found no images or arrays in {argument}")
        found += matches
    if clash := avoided.intersection(map(os.path.abspath, found)):
        raise InputError(f"{clash.pop()} is an input, so results cannot be written to it")
    if len(arguments) > 1 or not os.path.isdir(arguments[0]):  # one folder repeats nothing
        found = list({os.path.abspath(path): path for path in found}.values())
    return Samples(found)


def common_root(arguments: Sequence[str]) -> PurePath:
    """The deepest folder that holds every image which these arguments could ever give."""
    folders = [PurePath(os.path.abspath(folder)) for folder in map(_folder_of, arguments) if folder]
    if not folders:
        return Path.cwd()
    # On Windows, another drive has nothing in common with the first.
    same_drive = [folder for folder in folders if folder.is_relative_to(folders[0].anchor)]
    return PurePath(os.path.commonpath(same_drive))


def _folder_of(argument: str) -> PurePath | None:
    path = PurePath(argument)
    if os.path.isdir(argument):
        return path
    if argument.lower().endswith(_ARRAY_SUFFIXES):
        return None
    if _is_pattern(argument):
        return PurePath(*takewhile(lambda part: glob.escape(part) == part, path.parts))
    return path.parent


def _is_pattern(argument: str) -> bool:
    return glob.escape(argument) != argument and not os.path.exists(argument)


def _expand(argument: str, avoided: set[str]) -> Iterator[str]:
    if os.path.isdir(argument):
        yield from _walk(argument, avoided)
    elif not _is_pattern(argument):
        yield argument
    else:
        for path in sorted(glob.glob(argument, recursive=True)):
            if avoided.intersection(map(str, (here := Path(os.path.abspath(path)), *here.parents))):
                continue
            if os.path.isdir(path):
                yield from _walk(path, avoided)
            elif _is_input(path):
                yield path


def _is_input(path: str) -> bool:
    """By its suffix or else by its header, since scanners and fax programs make up their own."""
    if path.lower().endswith(IMAGE_SUFFIXES + _ARRAY_SUFFIXES):
        return True
    if not os.path.isfile(path):  # opening a pipe would wait
        return False
    try:
        with open(path, "rb") as file:
            if file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"%PDF-", *TIFF_MARKS)):
                return True
            file.seek(0)
            return is_image(file)
    except OSError:  # It may be one, so reading it reports why it cannot be read.
        return True


def _walk(root: str, avoided: set[str]) -> Iterator[str]:
    def wanted(folder: str, name: str) -> bool:
        return name[0] != "." and os.path.abspath(os.path.join(folder, name)) not in avoided

    unlisted: list[OSError] = []
    seen = set()
    for folder, folders, files in os.walk(root, onerror=unlisted.append, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # a link back to a folder already read
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if wanted(folder, name))
        for name in sorted(files):
            if wanted(folder, name) and _is_input(os.path.join(folder, name)):
                yield os.path.join(folder, name)
    # Reading these fails too, so each is reported as an input while the rest go on.
    yield from (error.filename for error in unlisted)


def read_arrays(sample: Sample, contents: Sequence[bytes], names: Sequence[str]) -> dict[str, Any]:
    """A model's inputs by name. `NAME.lod` in a .npz file holds the offsets of a ragged one."""
    arrays: dict[str, Any] = {}
    for name, data in zip(sample.names or [None], contents):
        loaded = _load(data)
        if isinstance(loaded, dict) and name is None:
            arrays.update(loaded)
        elif isinstance(loaded, dict):
            raise InputError(f"input {name} takes one array, in a .npy file")
        elif name is None and len(names) != 1:
            raise InputError(
                f"the model takes {', '.join(names)}; give each as NAME=FILE, or all in a .npz file"
            )
        else:
            arrays[name or names[0]] = loaded
    return with_offsets(arrays, names)


def with_offsets(given: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Joins each of the inputs `names` with its offsets, where `given` has those."""
    arrays = dict(given)
    for name in names:
        depth = sum(key.startswith(f"{name}.lod") and key not in names for key in arrays)
        keys = [offsets_name(name, level, depth) for level in range(depth)]
        if keys and all(key in arrays for key in (name, *keys)):
            arrays[name] = LoDTensor(arrays[name], [arrays.pop(key) for key in keys])
    return arrays


def _load(data: bytes) -> Any:
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise InputError(
            f"expected a .npy or .npz file, got one that starts with {quoted_start(data)}"
        )
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        arrays = dict(loaded)
    except _NUMPY_ERRORS as error:
        raise InputError(f"cannot read its arrays: {error}") from None
    return arrays["arr_0"] if list(arrays) == ["arr_0"] else arrays
