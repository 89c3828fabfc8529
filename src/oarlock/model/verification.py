"""Verifies a written file against the reference engine's outputs for its source."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.core.graph import Graph
from oarlock.core.interpreter import Interpreter
from oarlock.core.ops.dynamic_quantize import QuantizeTensor
from oarlock.core.types import Array, Shape
from oarlock.errors import OperandError, UnsupportedError
from oarlock.formats.read import AnyProgram
from oarlock.frontends.common.boundary import Lowered
from oarlock.frontends.programs import lower_program
from oarlock.model.peers import PEERS, Feed, run_on
from oarlock.model.ports import fixed_shapes
from oarlock.model.samples import generated_sample, given_sample
from oarlock.staging import changed_files

# For each precision: the tolerance, and the share by which inputs and weights are moved to see what
# rounding alone does. An error is relative to the output's largest magnitude; for integers, it is
# the share that differ.
_LIMITS = {
    "float32": (1e-3, 1e-5),
    "float16": (5e-2, 2e-3),
    "bfloat16": (5e-2, 8e-3),
    "int8": (1e-1, 2e-2),
}
_ADVICE = "To verify it, give `oarlock {}` a typical input with --input."


@dataclass(frozen=True)
class Verdict:
    verified: bool
    summary: str
    exceeds_limit: bool = False  # though the input cannot tell whether the file is at fault


NOT_ASKED = Verdict(False, "not run, as asked")


@dataclass(frozen=True)
class Saved:
    """The report on a written file."""

    opset: int | None  # None for .pdmodel
    notices: tuple[str, ...]
    verdict: Verdict
    peer_verdicts: dict[str, Verdict]

    @property
    def warnings(self) -> tuple[str, ...]:
        """What `Model.save` warns of, since it prints no verdict."""
        doubts = [f"not verified: {self.verdict.summary}"] if self.verdict.exceeds_limit else []
        return (*self.notices, *doubts)


@dataclass
class Verifier:
    """Its methods raise an error if the file does not load, does not run or gives other results."""

    source: AnyProgram
    shapes: Mapping[str, Shape]
    inputs: Mapping[str, Any] | None = None
    precision: str = "float32"
    command: str = "convert"  # that wrote the file

    @cached_property
    def _lowered(self) -> Lowered:
        return lower_program(self.source)

    @cached_property
    def _sample(self) -> tuple[list[Array], list[Array]] | str:
        """The graph's inputs with its results, or why there are none."""
        reference = Interpreter(self._lowered.graph)
        if self.inputs is None:
            return generated_sample(self.source, self._lowered, self.shapes, reference)
        fed = given_sample(self.source, self._lowered, self.shapes, self.inputs)
        return fed, reference.run(fed)

    def on_onnxruntime(self, draft: bytes | Path, opset: int) -> Verdict:
        from oarlock.engines import Options, onnxruntime  # importing onnx is slow

        if onnxruntime.import_runtime() is None:
            return Verdict(False, "not run, because onnxruntime is not installed")
        if not onnxruntime.can_load_opset(opset):
            newest = onnxruntime.newest_loadable_opset()
            return Verdict(False, f"not run, because this onnxruntime stops at opset {newest}")
        session = onnxruntime.OrtSession(draft, Options(threads=1))
        return self.compare(lambda feed: session.run(list(feed.values())))

    def on_reference(self, written: AnyProgram) -> Verdict:
        lowered, count = lower_program(written), len(written.outputs)

        def run(feed: Feed) -> list[Array]:
            rows = {name: np.array([0, *x.shape[:1]]) for name, x in feed.items()}
            fed = [feed.get(n, rows.get(n.rpartition(".")[0])) for n in lowered.input_names]
            return Interpreter(lowered.graph).run(fed)[:count]

        return self.compare(run)

    def on_peer(self, name: str, draft: Path) -> Verdict:
        peer, names = PEERS[name], [port.name for port in self.source.outputs]
        if not peer.is_installed:
            return Verdict(False, f"not run, because {peer.title} is not installed")

        if isinstance(sample := self._sample, str):
            try:
                run_on(name, draft, None, names)
            except OperandError as failure:
                raise UnsupportedError(f"the converted model does not load: {failure}") from None

        def run(feed: Feed) -> list[Array]:
            results = run_on(name, draft, feed, names)
            if len(results) < len(names):
                raise OperandError(f"{peer.title} gave {len(results)} of {len(names)} outputs")
            if peer.keeps_types or isinstance(sample, str):
                return results
            return list(map(_like, results, sample[1]))

        return self.compare(run, f"on {peer.title}, ")

    def compare(self, run: Callable[[Feed], list[Array]], place: str = "") -> Verdict:
        advice, (tolerance, nudge) = _ADVICE.format(self.command), _LIMITS[self.precision]
        if isinstance(self._sample, str):
            return Verdict(False, f"loaded but not run, because {self._sample}. {advice}")
        (fed, expected), lowered = self._sample, self._lowered
        feed = dict(zip(lowered.input_names, fed))
        listed = ", ".join(f"{name}={list(x.shape)}" for name, x in feed.items())
        setting = (
            f"on {'generated' if self.inputs is None else 'the given'} input {listed}".rstrip()
        )
        try:
            results = run(feed)
        except OperandError as failure:
            raise UnsupportedError(f"the converted model fails {setting}: {failure}") from None
        if not all(node.op.deterministic for node in lowered.graph.walk()):
            return Verdict(False, f"ran {setting}, but random results cannot be compared")
        errors = list(map(relative_error, results, expected))
        worst = max(errors, default=0)
        if worst <= tolerance:
            if lack := _nothing_to_compare(lowered.output_names, expected):
                return Verdict(False, f"ran {setting}, but {lack}. {advice}")
            return Verdict(True, f"largest relative error {worst:.1e} {setting}")
        nudged = _nudged_results(self.source, lowered.graph, fed, nudge)
        for name, error, *pair in zip(lowered.output_names, errors, nudged, expected):
            if error > tolerance and error > 10 * relative_error(*pair):
                raise UnsupportedError(
                    f"{place}the converted model disagrees with the original {setting}: output "
                    f"{name!r} has a relative error of {error:.1e}, and {tolerance:g} is allowed"
                )
        return Verdict(
            False,
            f"relative error {worst:.1e} {setting}, but there rounding alone moves the original's "
            "results about as much",
            exceeds_limit=True,
        )


def keep_earlier_output(
    path: Path, draft: Path, verdicts: Iterable[Verdict], command: str = "convert"
) -> None:
    """Refuses to replace an existing file with one whose error is above the tolerance."""
    doubt = next((verdict for verdict in verdicts if verdict.exceeds_limit), None)
    if doubt and path.exists() and changed_files(draft, path):
        raise UnsupportedError(
            f"{path} stays as it was, because the new file is not verified: {doubt.summary}. "
            f"{_ADVICE.format(command)} To write it anyway, give it a new name."
        )


def computes_the_same(source: AnyProgram, other: AnyProgram) -> bool:
    """Whether both agree on random input. A clear mismatch raises the verifier's error."""
    ports = [([port.name for port in p.inputs], len(p.outputs)) for p in (source, other)]
    verifier = Verifier(source, fixed_shapes(other, None))
    return ports[0] == ports[1] and verifier.on_reference(other).verified


def _like(result: Array, expected: Array) -> Array:
    """`result` in the expected dtype and shape, if only those or axes of size 1 differ."""
    if result is None or result.squeeze().shape != expected.squeeze().shape:
        return np.asarray([] if result is None else result)
    return result.reshape(expected.shape).astype(expected.dtype)


def _nothing_to_compare(names: Sequence[str], outputs: Sequence[Array]) -> str | None:
    """Why these outputs prove nothing, if they are empty, not finite or all zero."""
    for name, output in zip(names, outputs):
        is_float = output.dtype.kind == "f"
        # Some of Paddle's NMS ops tell that they found nothing by the result [[-1]].
        if output.size == 0 or (is_float and output.shape == (1, 1) and output.item() == -1):
            return f"output {name!r} was empty"
        if is_float and not np.isfinite(output).any():
            return f"output {name!r} held no finite number"
    return None if any(output.any() for output in outputs) else "the outputs held only zeros"


def relative_error(got: Array, expected: Array) -> float:
    if got.size == expected.size == 0:
        return 0
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return math.inf
    if expected.dtype.kind != "f":
        return float(np.mean(got != expected))
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return math.inf
    gap = float(np.abs(got[finite].astype(np.float64) - expected[finite]).max(initial=0))
    return math.inf if math.isnan(gap) else gap / float(np.abs(expected[finite]).max(initial=1e-3))


def _nudged_results(
    program: AnyProgram, graph: Graph, fed: Sequence[Array], share: float
) -> list[Array]:
    random = np.random.default_rng(1)

    def nudge(array: Array) -> Array:
        if array.dtype.kind != "f":
            return array
        return np.asarray(array * (1 + share * random.uniform(-1, 1, array.shape)), array.dtype)

    # A dynamically quantized transformer may have no floats but its vectors.
    least_rank = 1 if any(isinstance(node.op, QuantizeTensor) for node in graph.walk()) else 2
    weights = {name: nudge(w) if w.ndim >= least_rank else w for name, w in program.weights.items()}
    nudged = lower_program(replace(program, weights=weights)).graph
    return Interpreter(nudged).run(list(map(nudge, fed)))
