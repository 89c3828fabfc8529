"""How long a model takes, on given inputs or on made-up ones."""

from __future__ import annotations

import math
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from oarlock import limits
from oarlock.engines.protocol import Planning, StepTime
from oarlock.errors import InputError
from oarlock.frontends.transformers.prompts import example_inputs
from oarlock.model import LoDTensor, Model, Predictor, TensorInfo
from oarlock.model.model import token_facts
from oarlock.model.predictor import compiled_of

_FEWEST_RUNS = 3
_PROFILE_RUNS, _PROFILE_SECONDS = 5, 20  # at most


@dataclass(frozen=True)
class Latency:
    runs: int
    first_ms: float  # with whatever is compiled or planned on first use
    fastest_ms: float
    median_ms: float
    p90_ms: float


@dataclass(frozen=True)
class StepCost:
    name: str
    kernel: str
    shape: tuple[int, ...]
    ms: float
    flops: int
    instructions: str
    stage: str  # its segment, and the branches and loops around that
    runs: int  # in one run of the model; 0 if the engine does not count them


@dataclass(frozen=True)
class Replanning:
    name: str
    count: int
    ms: float
    shapes: tuple[tuple[int, ...], ...]  # the last time, as is the reason
    reason: str


def made_up_inputs(model: Model, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """Floats between 0 and 1, and ones for the rest, which are valid as indices and as lengths."""
    if facts := token_facts(model):
        if others := shapes.keys() - {"input_ids"}:
            raise InputError(f"give `shape=` only for input_ids, from which {min(others)} follows")
        dims = shapes.get("input_ids", (1, 48))
        if len(dims) != 2 or min(dims) < 1:
            raise InputError(f"input input_ids takes prompts and tokens, got {list(dims)}")
        limits.TENSOR_BYTES.check(math.prod(dims) * 8, "input input_ids")
        made = example_inputs(facts, *dims)
        return {info.name: made[info.name] for info in model.inputs}
    random = np.random.default_rng(0)
    inputs: dict[str, Any] = {}
    for info in model.inputs:
        dims = _dims(info, shapes.get(info.name))
        limits.TENSOR_BYTES.check(math.prod(dims) * 8, f"input {info.name}")
        is_float = info.dtype.kind == "f"
        inputs[info.name] = (random.random(dims) if is_float else np.ones(dims)).astype(info.dtype)
    # A detector clips its boxes to these, so random values would leave it no work.
    image = next((x.shape[2:] for x in inputs.values() if x.ndim == 4), (1, 1))
    for name, value in (("im_shape", image), ("scale_factor", (1, 1))):
        if name in inputs and inputs[name].shape[-1:] == (2,):
            inputs[name][:] = value
    for info in model.inputs:
        if info.lod_level:
            one_sequence = [[0, 1]] * (info.lod_level - 1) + [[0, len(inputs[info.name])]]
            inputs[info.name] = LoDTensor(inputs[info.name], one_sequence)
    return inputs


def _dims(info: TensorInfo, given: tuple[int, ...] | None) -> tuple[int, ...]:
    dims = given or info.dims
    if dims and dims[0] < 0:
        dims = (1, *dims[1:])
    if dims is None or -1 in dims:
        declared = "no declared dims" if dims is None else f"dims {list(dims)}"
        raise InputError(f"input {info.name} has {declared}; give them as `shape=` {info.name}=...")
    return dims


def measure(predictor: Predictor, inputs: Mapping[str, Any], seconds: float) -> Latency:
    def one_run() -> float:
        start = time.perf_counter()
        predictor.run(inputs)
        return (time.perf_counter() - start) * 1e3

    first = one_run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < _FEWEST_RUNS or time.perf_counter() < end:
        times.append(one_run())
    return Latency(len(times), first, min(times), median(times), float(np.percentile(times, 90)))


def profile(predictor: Predictor, inputs: Mapping[str, Any]) -> list[StepCost]:
    """The engine's steps in order, each with its median time over a few runs."""
    compiled = compiled_of(predictor)
    runs, end = list[list[StepTime]](), time.monotonic() + _PROFILE_SECONDS
    while len(runs) < _PROFILE_RUNS and time.monotonic() < end:
        runs.append(compiled.engine.profile(compiled.engine_inputs(inputs)))
    # A model that draws random numbers may take another path each time.
    path = [step.name for step in runs[-1]]
    runs = [run for run in runs if [step.name for step in run] == path]
    costs = []
    for step, same in zip(runs[-1], zip(*runs)):
        ms = median(timed.seconds for timed in same) * 1e3
        work = int(step.flops), step.instructions
        costs.append(StepCost(step.name, step.kernel, step.shape, ms, *work, step.stage, step.runs))
    return costs


def replannings(predictor: Predictor) -> list[Replanning]:
    """The replanning in the runs so far, grouped by op and by kind of reason."""
    groups: dict[tuple[str, str], list[Planning]] = defaultdict(list)
    for planning in compiled_of(predictor).engine.plannings():
        groups[planning.name, re.sub(r"\b\d+\b", "", planning.reason)].append(planning)
    return [
        Replanning(
            name=group[0].name,
            count=len(group),
            ms=sum(planning.seconds for planning in group) * 1e3,
            shapes=group[-1].shapes,
            reason=group[-1].reason,
        )
        for group in groups.values()
    ]
