"""`oarlock bench`."""

import json
import time
from collections import defaultdict
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
import typer

from oarlock.analysis.describe import count_flops
from oarlock.analysis.timing import (
    Latency,
    Replanning,
    StepCost,
    made_up_inputs,
    measure,
    profile,
    replannings,
)
from oarlock.cli._options import (
    AsJson,
    EngineName,
    ModelPath,
    Params,
    Precision,
    Shapes,
    Threads,
    parse_precision,
    parse_shapes,
    settle_precision,
)
from oarlock.cli._terminal import quantity, say, say_table
from oarlock.errors import InputError
from oarlock.model import load
from oarlock.model.model import program_of
from oarlock.pipeline.inputs.sources import Sample, read_arrays


def command(
    model: ModelPath,
    shape: Shapes = None,
    arrays: Annotated[
        str | None,
        typer.Option("--input", metavar="FILE", help="A .npy or .npz file, not made-up inputs."),
    ] = None,
    threads: Threads = None,
    engine: EngineName = "native",
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="Time for this long.")] = 2,
    by_step: Annotated[bool, typer.Option("--profile", help="Also time each step.")] = False,
    params: Params = None,
    as_json: AsJson = False,
    precision: Precision = "float32",
) -> None:
    """Time a model."""
    if arrays and shape:
        raise InputError("give --shape or --input, not both")
    asked = parse_precision(precision, engine)
    start = time.perf_counter()
    loaded = load(model, params)
    used = settle_precision(asked)
    predictor = loaded.compile(engine, threads, precision=used)
    compile_ms = (time.perf_counter() - start) * 1e3
    names = [info.name for info in loaded.inputs]
    if arrays:
        sample = Sample((arrays,))
        inputs = read_arrays(sample, sample.read(), names)
    else:
        inputs = made_up_inputs(loaded, parse_shapes(shape, names))
    latency = measure(predictor, inputs, seconds)
    plannings = replannings(predictor)
    steps = profile(predictor, inputs) if by_step else []
    shapes = {name: np.asarray(value).shape for name, value in inputs.items()}
    flops = count_flops(program_of(loaded), shapes)
    if as_json:
        report: dict[str, Any] = {"engine": engine, "threads": threads, "shapes": shapes}
        report |= {"precision": used, "precision_asked": asked}
        report |= {"compile_ms": compile_ms, **asdict(latency), "flops": flops}
        if by_step:
            report |= {"steps": [*map(asdict, steps)], "plannings": [*map(asdict, plannings)]}
        print(json.dumps(report, indent=2))
        return
    if by_step:
        _print_steps(steps)
        _print_plannings(plannings)
    say_table(
        [
            ("inputs", ", ".join(f"{name}={list(dims)}" for name, dims in shapes.items())),
            ("engine", f"{engine}, threads: {threads or 'one for each core'}"),
            ("precision", used if used == asked else f"{used}, in place of {asked}"),
            ("load and compile", f"{compile_ms:.0f} ms"),
            *_latency_rows(latency, flops),
        ]
    )


def _latency_rows(latency: Latency, flops: int | None) -> list[tuple[str, str]]:
    rows = [
        ("first run", f"{latency.first_ms:.3f} ms"),
        ("median", f"{latency.median_ms:.3f} ms over {latency.runs:,} runs"),
        ("fastest", f"{latency.fastest_ms:.3f} ms"),
        ("90th percentile", f"{latency.p90_ms:.3f} ms"),
    ]
    if flops:
        rate = _gflops(flops, latency.median_ms)
        rows.append(("work", f"{quantity(flops, 'FLOP')} at {rate} GFLOP/s"))
    return rows


def _print_steps(steps: list[StepCost]) -> None:
    total = sum(step.ms for step in steps)

    def figures(group: list[StepCost]) -> tuple[str, ...]:
        ms, flops = sum(step.ms for step in group), sum(step.flops for step in group)
        return f"{ms:.3f}", f"{ms / total:.1%}" if total else "", _gflops(flops, ms)

    heads = ("ms", "share", "GFLOP/s", "kernel")
    by_stage, by_kernel = defaultdict(list), defaultdict(list)
    for step in steps:
        by_stage[step.stage].append(step)
        by_kernel[step.kernel].append(step)
    stages = {stage: number for number, stage in enumerate(by_stage, 1)}
    rows = [
        (*figures([s]), s.kernel, s.instructions, _shape(s.shape), stages[s.stage], s.name)
        for s in steps
    ]
    say_table([(*heads, "instructions", "shape", "stage", "step"), *rows], align=">>><<<>")
    say()
    groups = sorted(by_kernel.values(), key=lambda group: -sum(step.ms for step in group))
    totals = [(*figures(group), group[0].kernel, len(group)) for group in groups]
    say_table([(*heads, "steps"), *totals], align=">>><>")
    say()
    if any(by_stage):
        parts = [
            (*figures(group), stages[stage], len(group), max(step.runs for step in group), stage)
            for stage, group in by_stage.items()
        ]
        say_table([(*heads[:3], "stage", "steps", "runs", "where"), *parts], align=">>>>>>")
        say()


def _print_plannings(plannings: list[Replanning]) -> None:
    rows = [
        (each.count, f"{each.ms:.1f}", each.name, ", ".join(map(_shape, each.shapes)), each.reason)
        for each in plannings
    ]
    if rows:
        say_table([("planned afresh", "ms", "from", "last shapes", "because"), *rows], align=">>")
        say()


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _gflops(flops: int, ms: float) -> str:
    return f"{flops / ms / 1e6:.1f}" if flops and ms else ""
