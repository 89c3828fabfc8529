"""Where drawings, masks and unwarped images are saved."""

from __future__ import annotations

import errno
import hashlib
import itertools
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from oarlock.errors import InputError
from oarlock.formats.files import encodable_path
from oarlock.pipeline.inputs.paths import as_text, path_key, writing
from oarlock.pipeline.inputs.sources import Sample, Samples

_OPTIONS = {"drawing": "--draw", "mask": "--masks", "picture": "--pictures"}
_OUTSIDE = "_outside"  # holds the images of inputs that are not below the root
# These are the fault of one name. Any other, such as a full disk, would strike every image.
_ERRORS_OF_A_NAME = {
    *(errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL),
    *(errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOENT),
}


def image_name(source: str, root: PurePath) -> PurePath:
    """The path below `root`, with the suffix .png."""
    path = PurePath(os.path.abspath(source))
    # Keeping the old suffix tells a.jpg from a.png.
    name = path if path.name.endswith(".png") else PurePath(f"{path}.png")
    if path.is_relative_to(root):
        return name.relative_to(root)
    return _with_hash(PurePath(_OUTSIDE, name.name), source)


def _page_source(path: str, page: int | None) -> str:
    """A page is named as if it were a file of its own, beside its document."""
    return path if page is None else f"{path}.page{page}"


def _with_hash(name: PurePath, source: str) -> PurePath:
    digest = hashlib.sha256(ascii(path_key(source)).encode()).hexdigest()
    return name.with_suffix(f".{digest[:16]}.png")


def images_of(record: Mapping[str, Any]) -> list[Path]:
    return [encodable_path(record[kind]) for kind in _OPTIONS if kind in record]


class ImageFolders:
    """A folder for each kind of image that a job gives: "drawing", "mask" or "picture"."""

    def __init__(self, folders: Mapping[str, Path], root: PurePath) -> None:
        if len({folder.resolve() for folder in folders.values()}) < len(folders):
            raise InputError(
                f"{' and '.join(map(_OPTIONS.__getitem__, folders))} need a folder each"
            )
        self._folders, self._root = folders, root
        self._saved_root: PurePath | None = None
        self._kept: set[str] = set()
        self._closed_to_pages: set[str] = set()

    def difference(self, record: Mapping[str, Any], cwd: Path) -> str | None:
        """Why these folders would lack a saved record's images. Its paths start at `cwd`."""
        if "drawing" in self._folders and "drawing" not in record and "outputs" not in record:
            return "it has no drawings, so --draw would leave its inputs out"
        for kind, folder in self._folders.items():
            if kind in record and self._saved_name(kind, record[kind], cwd) is None:
                return f"it names {record[kind]}, which is not in {_OPTIONS[kind]} {folder}"
        return None

    def keep(self, record: Mapping[str, Any], cwd: Path) -> None:
        """Never overwrite a saved record's images, and go on below the root that named them."""
        self._kept.update(_place(cwd / path) for path in images_of(record))
        for kind in self._folders:
            if self._saved_root is None and kind in record:
                source = os.path.abspath(cwd / encodable_path(record["input"]))
                source = _page_source(source, record.get("page"))
                name = self._saved_name(kind, record[kind], cwd)
                self._saved_root = name and _root_that_gives(name, source)

    def _saved_name(self, kind: str, saved: str, cwd: Path) -> PurePath | None:
        """The folder may be the same one, or have been typed in the same way somewhere else."""
        folder = _place(self._folders[kind])
        for path in (cwd / encodable_path(saved), saved):
            if (place := PurePath(_place(path))).is_relative_to(folder):
                return place.relative_to(folder)
        return None

    def refuse_clashes(self, wanted: Samples, inputs: Samples) -> None:
        if not self._folders:
            return
        taken = set(map(_place, inputs.paths))
        for kind, source in itertools.product(self._folders, wanted.paths):
            target = self._path(kind, source)
            if (place := _place(target)) in taken:
                raise InputError(
                    f"images saved in {self._folders[kind]} would overwrite inputs or each "
                    f"other, as at {target}"
                )
            taken.add(place)
        # Pages are not known until their documents are opened.
        self._closed_to_pages = {place for place in taken if re.search(r"\.page\d+\.png$", place)}

    def write(self, kind: str, sample: Sample, png: bytes) -> str:
        """Save an image, and return its path for the record."""
        path = self._path(kind, _page_source(sample.paths[0], sample.page))
        if sample.page is not None and _place(path) in self._closed_to_pages:
            raise InputError(f"its {kind} would overwrite {path}")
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
        folder, name = self._folders[kind], image_name(source, self._saved_root or self._root)
        # Such as a.jpg.png after a.jpg, or any name that Oarlock 0.1 gave below another root.
        if self._kept and _place(folder / name) in self._kept:
            name = _with_hash(name, source)
        return folder / name


def _root_that_gives(name: PurePath, source: str) -> PurePath | None:
    for root in PurePath(source).parents:
        if PurePath(as_text(str(image_name(source, root)))) == name:
            return root
    return None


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
