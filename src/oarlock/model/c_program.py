"""Links a library's example and runs it, here or under an emulator, to verify the library."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oarlock.core.types import INT64, Array, DType
from oarlock.engines.native.library.platforms import Platform
from oarlock.engines.native.library.sources import compiler_for, link_arguments
from oarlock.engines.native.library.structures import MOST_AXES
from oarlock.errors import OperandError, UnsupportedError

_CANNOT_OPEN = 2  # the example's exit status


class MissingTool(Exception):
    """This machine cannot link or run programs for the target. The message says what it lacks."""


class CProgram:
    def __init__(self, library: Path, name: str, where: Platform, work: Path) -> None:
        """`library` is the folder of the three files. The program and its files go to `work`."""
        self._work, self._launcher = work, _launcher(where)
        compiler = shlex.split(compiler_for(where))
        if where == Platform.here() and os.environ.get("CC"):
            compiler = shlex.split(os.environ["CC"], posix=os.name != "nt")
        if not shutil.which(compiler[0]):
            raise MissingTool(f"{compiler[0]} is not installed")
        self.path = work / ("example.exe" if where.system == "windows" else "example")
        # An emulator would not find the target's shared libraries.
        static = ["-static"] * (where.system == "linux" and bool(self._launcher))
        command = [*compiler, *static, *link_arguments(name, where)[:-1], str(self.path)]
        done = subprocess.run(command, cwd=library, capture_output=True, errors="replace")
        if done.returncode:
            raise MissingTool(f"{compiler[0]} could not link it: {_last_lines(done.stderr)}")

    def run(
        self, inputs: Sequence[Array], dtypes: Sequence[DType], variant: int
    ) -> list[Array] | None:
        """The outputs, which are of those dtypes. None if the processor cannot run the variant."""
        given, made = self._work / "inputs", self._work / "outputs"
        with given.open("wb") as file:
            for array in inputs:
                head = np.array([array.ndim, *array.shape, *[0] * (MOST_AXES - array.ndim)], INT64)
                file.writelines([head.tobytes(), array.tobytes()])
        command = [*self._launcher, str(self.path), given.name, made.name, str(variant)]
        try:
            done = subprocess.run(command, cwd=self._work, capture_output=True, errors="replace")
        except OSError as error:  # The folder may not allow programs.
            raise MissingTool(f"the program cannot be started: {error.strerror}") from None
        if done.returncode == _CANNOT_OPEN:
            return None
        if done.returncode == 1:
            raise OperandError(_last_lines(done.stderr))
        if done.returncode:
            raise UnsupportedError(f"the library crashed, with status {done.returncode}")
        outputs = []
        with made.open("rb") as file:
            for dtype in dtypes:
                rank, *dims = np.fromfile(file, INT64, 1 + MOST_AXES).tolist()
                count = int(np.prod(dims[:rank]))
                outputs.append(np.fromfile(file, dtype, count).reshape(dims[:rank]))
        return outputs


def _launcher(where: Platform) -> list[str]:
    """The emulator that runs the target's programs, or none if they run as they are."""
    here = Platform.here()
    if where == here:
        return []
    if where.system == here.system == "linux":
        names = [f"qemu-{where.processor}", f"qemu-{where.processor}-static"]
    elif where.system == "windows" and where.processor == here.processor:
        names = ["wine", "wine64"]
    else:
        raise MissingTool(f"this machine cannot run programs for {where}")
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        raise MissingTool(f"{names[0]} is not installed")
    return [found]


def _last_lines(text: str) -> str:
    return " ".join(text.strip().splitlines()[-2:])
