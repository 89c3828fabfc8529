"""The one rule for every file that Oarlock writes.

No file that the work reads is replaced, under any of its names. Nor does a model that is already
on disk change, other than the one whose file was named as the output.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from oarlock.errors import InputError, OarlockError
from oarlock.formats.files import DiskFolder
from oarlock.formats.locate import is_model_file, program_names
from oarlock.formats.read import SIDE_FILES, AnyProgram, read_model
from oarlock.model.side_files import side_files_for
from oarlock.model.verification import computes_the_same
from oarlock.staging import changed_files, staged

_ELSEWHERE = "Write to another folder."


class WriteGuard:
    """Knows what one command or call reads: the files of `programs`, and `paths`."""

    def __init__(
        self, programs: Iterable[AnyProgram], paths: Iterable[str | Path | None] = ()
    ) -> None:
        self._read = [*(path for p in programs for path in p.sources), *filter(None, paths)]

    def check(self, path: Path) -> None:
        """Refuses `path` for a report, a result file or an image, if it is an input or a model."""
        self._spare_inputs(path)
        target = Path(os.path.realpath(path))
        if target.name in SIDE_FILES or is_model_file(DiskFolder(target.parent), target.name):
            raise InputError(f"{path} is a model's file, or is named like one; choose another name")

    def check_model(self, path: Path, program: AnyProgram, changes: Collection[str] = ()) -> None:
        """Checks saving `program` as `path`, along with the other files named in `changes`."""
        self._spare_inputs(path)
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            return
        for file in map(target.with_name, changes):
            if file.name not in SIDE_FILES:
                self._spare_inputs(file)
                _check_weights(file, target)
        self._check_side_files(target, program)

    @contextmanager
    def staged_model(self, path: Path, program: AnyProgram) -> Iterator[Path]:
        """As `staged`, with `check_model` on what the draft's folder holds in the end."""
        self.check_model(path, program)
        with staged(path) as draft:
            yield draft
            changes = [file.name for file in changed_files(draft, path) if file != draft]
            self.check_model(path, program, changes)

    def _check_side_files(self, target: Path, program: AnyProgram) -> None:
        """Every model in a folder takes its configuration from the same files."""
        own = side_files_for(program, target)
        for file in map(target.with_name, SIDE_FILES):
            found = file.read_bytes() if file.is_file() else None
            if found == own.get(file.name):
                continue
            if not (file.name in own and target.suffix.lower() == ".pdmodel"):
                if found is not None and not _is_from(program, file, found):
                    raise InputError(
                        f"{target.name} would take its configuration from {file}, which is not the "
                        "source's. Move that file, or write to another folder."
                    )
                continue
            self._spare_inputs(file)
            for other in _other_models(target):
                if found is not None or not _is_copy(other, program):
                    raise InputError(
                        f"writing {file} would change the configuration of {other.name}. "
                        + _ELSEWHERE
                    )
            if found is not None and not target.exists():
                raise InputError(f"{file} would be replaced by the source's. {_ELSEWHERE}")

    def _spare_inputs(self, path: Path) -> None:
        if (identity := _identity(path)) and (source := self._inputs.get(identity)):
            is_plain = os.path.abspath(source) == os.path.abspath(path)
            subject = path if is_plain else f"{path} is the same file as {source}, which"
            raise InputError(f"{subject} is an input, so it cannot be replaced; write elsewhere")

    @cached_property
    def _inputs(self) -> dict[tuple[int, int] | None, str | Path]:
        """The inputs by file identity. Lazy, since a job may read millions of files."""
        return {_identity(path): path for path in self._read}


def _identity(path: str | Path) -> tuple[int, int] | None:
    """The device and inode, which all links to a file share. None if it is missing."""
    try:
        # A missing folder before ".." would be made, so the path is resolved first.
        status = os.stat(os.path.realpath(path))
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _other_models(target: Path) -> list[Path]:
    files = map(target.with_name, program_names(DiskFolder(target.parent)))
    return [file for file in files if _identity(file) != _identity(target)]


def _is_from(program: AnyProgram, file: Path, text: bytes) -> bool:
    """Whether a side file is the program's own, or was written for a copy of it."""
    return text == program.side_files.get(file.name) or any(
        text == side_files_for(program, other).get(file.name) for other in _other_models(file)
    )


def _check_weights(file: Path, target: Path) -> None:
    """An existing file may be replaced only as part of the earlier model at `target`."""
    for other in _other_models(target):
        if _holds_weights_of(file, other):
            raise InputError(
                f"{target.name} would write {file.name}, from which {other.name} takes its "
                f"weights. {_ELSEWHERE}"
            )
    is_named_after_it = file.name == f"{target.name}.data"
    is_earlier = target.exists() and (is_named_after_it or _holds_weights_of(file, target))
    if file.exists() and not is_earlier:
        raise InputError(
            f"{target.name} would replace {file}, which is no part of an earlier {target.name}. "
            + _ELSEWHERE
        )


def _holds_weights_of(file: Path, program: Path) -> bool:
    if file.suffix == ".pdiparams":  # By name, which also serves for a program that does not load.
        usual = program.with_suffix(".pdiparams")
        is_usual = usual == file or (file.exists() and _identity(usual) == _identity(file))
        return is_usual and not program.name.lower().endswith((".onnx", ".nb"))
    with suppress(OarlockError):
        return file.exists() and _identity(file) in map(_identity, read_model(program).sources)
    return False


def _is_copy(other: Path, program: AnyProgram) -> bool:
    """Whether the file holds the same model, such as its export to ONNX."""
    with suppress(OarlockError):
        return computes_the_same(program, read_model(other))
    return False
