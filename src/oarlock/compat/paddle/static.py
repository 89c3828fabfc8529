"""`load_inference_model` and `Executor`, in `paddle.static` and in `paddle.fluid`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock.compat.absent import Partial
from oarlock.compat.paddle.program import LoadedProgram, Program, Variable
from oarlock.compat.paddle.runtime import check_place
from oarlock.compat.session import with_lod
from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.model import Model, load

__all__ = [
    "CompiledProgram", "Executor", "Program", "Scope", "Variable", "default_main_program",
    "default_startup_program", "global_scope", "program_guard", "scope_guard",
]  # fmt: skip


class DenseTensor(Partial):
    """What an Executor takes for ragged input, and gives without `return_numpy`."""

    def __init__(self) -> None:
        self._array: Array = np.empty(0, np.float32)
        self._lod: list[list[int]] = []

    def set(self, array: Any, place: Any = None) -> None:
        check_place(place)
        self._array = np.array(array)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self._lod = [list(map(int, level)) for level in lod]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [np.diff(level).tolist() for level in self._lod]

    def set_recursive_sequence_lengths(self, lengths: Sequence[Sequence[int]]) -> None:
        self.set_lod([np.cumsum([0, *level]).tolist() for level in lengths])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype)


LoDTensor = DenseTensor  # its name before Paddle 3


def create_lod_tensor(
    data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: Any
) -> DenseTensor:
    """`data` is the rows, or a list of sequences, whose items each become a row."""
    if isinstance(data, list):
        data = np.concatenate([np.asarray(sequence) for sequence in data if len(sequence)])
        data = data[:, None] if data.ndim == 1 else data
    tensor = DenseTensor()
    tensor.set(data, place)
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    return tensor


class Executor(Partial):
    def __init__(self, place: Any = None) -> None:
        self.place = place

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Any = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """The unused arguments only tune Paddle's execution, and cannot change a result."""
        check_place(self.place)
        names = _names_in(fetch_list)
        if not isinstance(program, LoadedProgram):
            if feed or names:
                raise InputError("Executor.run needs the program that load_inference_model gave")
            return []  # such as the start-up program
        if not isinstance(feed, Mapping | None):
            raise InputError(f"feed takes inputs by name, for {program.feed_names}")
        inputs = {
            name: with_lod(x._array, x._lod) if isinstance(x, DenseTensor) else x
            for name, x in (feed or {}).items()
        }
        results = program.fetch(inputs, names)
        return list(map(np.asarray if return_numpy else _dense_tensor, results))

    def close(self) -> None:
        pass


def _names_in(fetch_list: Any) -> list[str]:
    if isinstance(fetch_list, list | tuple):
        return [name for entry in fetch_list for name in _names_in(entry)]
    if isinstance(fetch_list, Variable | str):
        return [fetch_list if isinstance(fetch_list, str) else fetch_list.name]
    if fetch_list is not None:
        raise InputError(f"fetch_list takes variables or their names, not {fetch_list!r:.80}")
    return []


def _dense_tensor(result: Any) -> DenseTensor:
    tensor = DenseTensor()
    tensor._array, tensor._lod = np.asarray(result), getattr(result, "lod", [])
    return tensor


def load_saved(path: Any, model_filename: Any = None, params_filename: Any = None) -> Model:
    """`path` is a prefix, or the folder of those two files, or None if they are bytes."""
    if path is None:
        return load(model_filename, params_filename or None)
    path = os.fspath(path)
    if model_filename is None and params_filename is None:
        # As in Paddle, a prefix wins over a folder of the same name.
        programs = (path + suffix for suffix in (".json", ".pdmodel"))
        return load(next(filter(os.path.isfile, programs), path))
    program = os.path.join(path, model_filename or "__model__")
    params = params_filename and os.path.join(path, params_filename)
    if params and not os.path.exists(params):
        params += ".pdiparams" * os.path.exists(f"{params}.pdiparams")
    return load(program, params)


def load_inference_model(
    path_prefix: Any, executor: Executor, *, model_filename: Any = None, params_filename: Any = None
) -> list[Any]:
    program = LoadedProgram(load_saved(path_prefix, model_filename, params_filename))
    targets = list(map(program.global_block().var, program.fetch_names))
    return [program, list(program.feed_names), targets]


def load_fluid_model(
    dirname: Any, executor: Executor, model_filename: Any = None, params_filename: Any = None
) -> list[Any]:
    return load_inference_model(
        dirname, executor, model_filename=model_filename, params_filename=params_filename
    )


def CompiledProgram(program_or_graph: Program, build_strategy: Any = None) -> Program:
    return program_or_graph


class Scope(Partial):
    """A no-op: each loaded program holds its own weights."""


def scope_guard(scope: Scope) -> AbstractContextManager[None]:
    return nullcontext()


def program_guard(
    main_program: Program, startup_program: Program | None = None
) -> AbstractContextManager[None]:
    return nullcontext()


global_scope = Scope
default_main_program = default_startup_program = Program
