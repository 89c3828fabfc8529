"""Where masks and drawings are saved."""

from __future__ import annotations

import errno
import hashlib
import itertools
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from oarlock.errors import InputError
from oarlock.formats.files import encodable_path
from oarlock.pipeline.paths import as_text, path_key, writing
from oarlock.pipeline.sources import PICTURE_SUFFIXES, Sample, Samples

_OPTIONS = {"drawing": "--draw", "mask": "--masks"}
_OUTSIDE = "_root"  # stands for the file system's root
# These are the fault of one name. Any other, such as a full disk, would strike every picture.
_ERRORS_OF_A_NAME = {
    *(errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL),
    *(errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOENT),
}


def picture_name(source: str) -> PurePath:
    """The path from the current folder or, outside it, from the root, with the suffix .png."""
    path = PurePath(os.path.abspath(source))
    if path.is_relative_to(os.getcwd()):
        path = path.relative_to(os.getcwd())
    else:
        drive = path.drive.translate(str.maketrans("", "", ":?")).strip("\\")
        path = PurePath(_OUTSIDE, drive, *path.parts[1:])
    if path.suffix == ".png" and not path.stem.lower().endswith(PICTURE_SUFFIXES):
        return path
    # Keeping the old suffix tells a.jpg from a.png, and from a.jpg.png.
    return PurePath(f"{path}.png")


class PictureFolders:
    """A folder for each kind of picture that a job gives: "drawing", "mask", both or neither."""

    def __init__(self, folders: Mapping[str, Path]) -> None:
        if len({folder.resolve() for folder in folders.values()}) < len(folders):
            raise InputError("--draw and --masks need a folder each")
        self._folders = folders
        self._kept: set[str] = set()

    def difference(self, record: Mapping[str, Any]) -> str | None:
        """How the pictures that a saved record names differ from this job's, if they do."""
        if "drawing" in record and "drawing" not in self._folders:
            return "it has drawings, so give the same --draw"
        if "drawing" in self._folders and "drawing" not in record and "outputs" not in record:
            return "it has no drawings, so --draw would leave its inputs out"
        for kind, folder in self._folders.items():
            if kind in record and not PurePath(_place(record[kind])).is_relative_to(_place(folder)):
                return f"it names {record[kind]}, which is not in {_OPTIONS[kind]} {folder}"
        return None

    def keep(self, record: Mapping[str, Any]) -> None:
        """Never overwrite the pictures that a saved record names."""
        self._kept.update(_place(record[kind]) for kind in self._folders if kind in record)

    def refuse_clashes(self, wanted: Samples, inputs: Samples) -> None:
        if not self._folders:
            return
        taken = set(map(_place, inputs.paths))
        for kind, source in itertools.product(self._folders, wanted.paths):
            target = self._path(kind, source)
            if (place := _place(target)) in taken:
                raise InputError(
                    f"pictures saved in {self._folders[kind]} would overwrite inputs or each "
                    f"other, as at {target}"
                )
            taken.add(place)

    def write(self, kind: str, sample: Sample, png: bytes) -> str:
        """Save a picture, and return its path for the record."""
        path = self._path(kind, sample.paths[0])
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_whole(path, png)
        except OSError as error:
            # Windows calls a folder in the way a lack of permission.
            of_this_name = error.errno in _ERRORS_OF_A_NAME or os.path.isdir(path)
            if of_this_name and os.path.isdir(self._folders[kind]):
                raise InputError(f"cannot write {path}: {error.strerror}") from None
            raise
        return as_text(str(path))

    def _path(self, kind: str, source: str) -> Path:
        path = self._folders[kind] / picture_name(source)
        if self._kept and _place(path) in self._kept:
            # Oarlock 0.1 shortened names, so its records may hold this one for another input.
            return path.with_suffix(f".{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}.png")
        return path


def _place(path: str | Path) -> str:
    return path_key(os.path.realpath(encodable_path(os.fspath(path))))


def _write_whole(path: Path, data: bytes) -> None:
    stream = path.open("wb")
    try:
        with writing(path), stream:
            stream.write(data)
    except OSError:
        with suppress(OSError):
            path.unlink()
        raise
