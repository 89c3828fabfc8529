"""A loaded model, ready to be compiled or converted."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oarlock.core.background import Background
from oarlock.core.collector import collector_paused
from oarlock.core.graph import Graph
from oarlock.core.op import Op
from oarlock.engines import Options, create_engine, restore_engine, store_engine
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.locate import Source, locate
from oarlock.formats.snapshot import Snapshot, restore
from oarlock.frontends.common.boundary import Lowered
from oarlock.model.compiled import Compiled, out_of_memory
from oarlock.model.predictor import Predictor
from oarlock.model.summary import CacheRecord, ModelSummary

# The readers and the front ends are imported where they are used: a cached model needs neither.
if TYPE_CHECKING:
    import onnx

    from oarlock.formats.read import AnyProgram
    from oarlock.frontends.transformers.prompts import TokenFacts
    from oarlock.model.quantizing import Labeled
    from oarlock.quantizer.accuracy_check import Progress
    from oarlock.quantizer.driver import QuantizeSettings
    from oarlock.quantizer.report import Report

# Version 1 has no "outputs". Only a Paddle model quantized in memory has 3: see int8_file.py.
_PICKLE_VERSIONS = (1, 2, 3)


def load(path: Source, params: Source | None = None, outputs: Sequence[str] | None = None) -> Model:
    """Read a model from a folder, a file, a prefix, a tar archive, bytes or an hf:// address.

    It may be in any of Paddle's formats, in ONNX, or a checkpoint of PaddleOCR-VL or Llama.
    `params` is the weights' file, folder or bytes, where they are not beside the program. With
    `outputs`, the model ends at the tensors of those names, and loses the ops and inputs that they
    do not need.
    """
    ends = None if outputs is None else _checked_outputs(outputs)
    try:
        with collector_paused():
            return Model(Snapshot(locate(path, params)), ends)
    except MemoryError as error:
        raise out_of_memory("the model", error) from None


def _checked_outputs(outputs: Any) -> list[str]:
    is_list = isinstance(outputs, Iterable) and not isinstance(outputs, str | Set)
    names = list(outputs) if is_list else [outputs]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"outputs takes a list of one or more tensors' names, but got {outputs!r}")
    return list(map(str, names))


class Model:
    """A model whose every op is supported. `oarlock.load` makes one."""

    __module__ = "oarlock"  # pickles must not depend on the package's layout

    def __init__(self, source: Snapshot | AnyProgram, ends: list[str] | None = None) -> None:
        self._source, self._ends = source, ends
        self._files = source if isinstance(source, Snapshot) else source.files
        self._record = CacheRecord(source, ends) if isinstance(source, Snapshot) else None
        self._read: AnyProgram | None = None
        self._graph: Lowered | None = None
        self._last_op: Op | None = None
        self._default: Compiled | None = None  # what `run` uses
        self._first_run_locks: dict[int, threading.Lock] = {}
        self._summary = (self._record and self._record.recall()) or self._summarize()
        self.inputs, self.outputs = self._summary.inputs, self._summary.outputs

    @property
    def _program(self) -> AnyProgram:
        self._read = self._read or self._read_program()
        return self._read

    @property
    def _lowered(self) -> Lowered:
        if self._graph is None:
            from oarlock.frontends.programs import lower_program

            with collector_paused():
                self._graph = lower_program(self._program)
        return self._graph

    def _read_program(self) -> AnyProgram:
        from oarlock.formats.read import read_snapshot
        from oarlock.model.cut import cut

        program = self._source
        if isinstance(program, Snapshot):
            program.check_unchanged()
            with collector_paused():
                program = read_snapshot(program)
        return program if self._ends is None else cut(program, self._ends)

    def _summarize(self) -> ModelSummary:
        from oarlock.model.summarizing import summarize

        return summarize(self._program, self._lowered)

    def run(self, inputs: Mapping[str, Any], timeout: float | None = None) -> list[Any]:
        """`Predictor.run` on the native engine, which is compiled on first use."""
        return (self._default or self._compile_default()).run(inputs, timeout)

    def compile(
        self,
        engine: str = "native",
        threads: int | None = None,
        providers: Sequence[Any] | None = None,
        precision: str = "float32",
    ) -> Predictor:
        """A new predictor. `providers` is for the onnxruntime engine, in ONNX Runtime's terms.

        With the precision "bfloat16", the native engine runs convolutions and matmuls in bfloat16,
        on processors that have instructions for it. With "int8" it runs them on 8-bit integers, and
        needs no samples.
        """
        if threads is not None:
            if isinstance(threads, bool) or not isinstance(threads, Integral) or threads < 1:
                raise InputError(f"threads must be a whole number from 1 up, but got {threads!r}")
            threads = int(threads)
        if providers is not None:
            if engine != "onnxruntime":
                raise InputError(f"providers are for the onnxruntime engine, not for {engine!r}")
            providers = [providers] if isinstance(providers, str) else list(providers)
        if engine in ("onnxruntime", "zynqmp") and token_facts(self):
            raise UnsupportedError(f"the {engine} engine cannot run a {self._summary.format}")
        with collector_paused():
            compiled = self._compile(engine, Options(threads, providers, precision))
        settings = {"engine": engine, "threads": threads, "providers": providers}
        return Predictor(self, compiled, settings | {"precision": precision})

    def to_onnx(
        self, opset: int | None = None, input_shapes: Mapping[str, Sequence[int]] | None = None
    ) -> onnx.ModelProto:
        """The model as ONNX. `input_shapes` replaces declared dims, with -1 for a dynamic size."""
        from oarlock.model.conversion import convert  # importing onnx is slow

        with self._reading_weights("the ONNX model"):
            exported = convert(self._program, opset, input_shapes)
        for notice in exported.notices:
            warnings.warn(notice, stacklevel=2)
        return exported.model

    def save(
        self, path: str | os.PathLike[str], input_shapes: Mapping[str, Sequence[int]] | None = None
    ) -> None:
        """Write the model as `.pdmodel` if `path` ends so, and otherwise as ONNX.

        The file is verified as `oarlock convert` does. `input_shapes` is as for `to_onnx`.
        """
        from oarlock.model.conversion import convert_to_file  # importing onnx is slow
        from oarlock.model.saving import is_pdmodel_name, save_pdmodel

        write = save_pdmodel if is_pdmodel_name(path) else convert_to_file
        with self._reading_weights("the saved model"):
            saved = write(self._program, path, input_shapes=input_shapes)
        for notice in saved.warnings:
            warnings.warn(notice, stacklevel=2)

    def quantize(
        self,
        samples: Iterable[Mapping[str, Any]],
        max_error: float | None = None,
        all_layers: bool = False,
        task: str | None = None,
    ) -> Model:
        """The model in int8, calibrated on `samples`, which are inputs as for `run`.

        Sensitive layers stay in float until the error on some of the samples, in the terms of
        `task`, is within `max_error`. `all_layers` skips that accuracy check.
        """
        from oarlock.model.quantizing import numbered  # few programs need the quantizer
        from oarlock.quantizer.driver import QuantizeSettings

        small, report = quantized(
            self, numbered(samples), QuantizeSettings(max_error, all_layers, task)
        )
        for warning in report.warnings:
            warnings.warn(warning, stacklevel=2)
        return small

    def _compile(self, engine: str, options: Options) -> Compiled:
        record, made, hasher = self._record if engine == "native" else None, None, Background()
        with self._reading_weights("the compiled model"):
            if record and record.is_stored and (key := record.key(self._last_op)):
                made = restore_engine(key, options)
            elif record and record.has_place:
                hasher.now(partial(record.key, None))  # It reads the files while passes run.
            is_new = made is None
            made = made or create_engine(engine, self._graph_to_compile(), options)
            hasher.finish()
        # Only now is it certain that the files did not change while they were read.
        key = record.key(self._last_op) if record and is_new else None
        if record and key and store_engine(key, made, self._lowered.graph):
            record.remember(self._summary)
        boundary = self._summary.boundary
        if self._last_op:
            boundary = replace(boundary, output_lods=())
        return Compiled(made, boundary, self.inputs)

    def _graph_to_compile(self) -> Graph:
        from oarlock.core.builder import Builder

        if self._last_op is None:
            return self._lowered.graph
        g = Builder(self._lowered.graph.copy())
        g.origin = self._last_op.name
        g.graph.outputs = g.emit_all(self._last_op, g.graph.outputs[0])
        return g.graph

    def _compile_default(self) -> Compiled:
        # One lock for each process: a child inherits its parent's, perhaps held.
        with self._first_run_locks.setdefault(os.getpid(), threading.Lock()):
            if self._default is None:
                self._default = self._compile("native", Options())
            return self._default

    @contextmanager
    def _reading_weights(self, subject: str) -> Iterator[None]:
        """Large weights stay in their files until they are needed, and leave memory afterwards."""
        files = self._files
        if files is not None:
            files.check_unchanged()
        try:
            yield
        except MemoryError as error:
            raise out_of_memory(subject, error) from None
        if files is not None:
            files.check_unchanged()
            files.release_pages()

    def __getstate__(self) -> dict[str, Any]:
        from oarlock.frontends.paddle.int8_program import Int8Program

        if self._files is None:
            raise UnsupportedError(
                "only a model that was loaded from files or bytes can be pickled"
            )
        with self._reading_weights("the pickled model"):
            contents = self._files.contents()
        version = 3 if isinstance(self._source, Int8Program) else 2
        return {"version": version, "outputs": self._ends, **contents}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from oarlock.model.int8_file import read_int8_program

        if state["version"] not in _PICKLE_VERSIONS:
            raise UnsupportedError(
                f"this model was pickled in version {state['version']} of Oarlock's form, but this "
                f"release reads up to version {_PICKLE_VERSIONS[-1]}. Upgrade Oarlock."
            )
        source = read_int8_program(state) if state["version"] == 3 else Snapshot(restore(state))
        Model.__init__(self, source, state.get("outputs"))

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self.inputs, self.outputs))
        return f"<Model ({self._summary.format}) from {inputs} to {outputs}>"


def program_of(model: Model) -> AnyProgram:
    """The model's program. A function, not a method, to keep it out of the public API."""
    return model._program


def summary_of(model: Model) -> ModelSummary:
    """Unlike `program_of`, it never has to parse the model."""
    return model._summary


def token_facts(model: Model) -> TokenFacts | None:
    """None unless the model is a checkpoint."""
    facts: TokenFacts | None = getattr(model._summary.boundary, "facts", None)
    return facts


def files_of(model: Model) -> Snapshot | None:
    return model._files


def sources_of(model: Model) -> tuple[Path, ...]:
    """The files on disk that the model comes from."""
    source = model._source
    return source.paths() if isinstance(source, Snapshot) else source.sources


def graph_of(model: Model) -> Graph:
    """The model's own core graph, which must not be changed. Internal, like `program_of`."""
    return model._lowered.graph


def with_last_op(model: Model, op: Op) -> Model:
    """The model with `op` on its first output, whose results it gives. It is only for compiling."""
    longer = Model.__new__(Model)
    vars(longer).update(vars(model), _last_op=op)
    return longer


def quantized(
    model: Model,
    samples: Labeled,
    settings: QuantizeSettings,
    progress: Progress = lambda *_: None,
) -> tuple[Model, Report]:
    """`Model.quantize` with its report, for the rest of the package."""
    from oarlock.frontends.paddle.int8_program import Int8Program
    from oarlock.model.quantizing import quantize_program

    with model._reading_weights("the quantized model"):
        program, report = quantize_program(
            model._program, model.inputs, samples, settings, progress
        )
    return Model(program, model._ends if isinstance(program, Int8Program) else None), report
