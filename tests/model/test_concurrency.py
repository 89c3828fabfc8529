"""Threads, processes, signals and timeouts."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import oarlock
from model import handmade
from oarlock.errors import LimitError

THREADS, RUNS = 8, 500


def test_threads_that_share_a_predictor_get_their_own_answers():
    predictor = oarlock.load(*handmade.convolution()).compile(threads=2)
    start = threading.Barrier(THREADS)

    def count_right_answers(thread):
        # Threads have equal shapes and other values; the last shape is worth splitting up.
        sizes = [8, 9, 10, 11, 12, 13, 48]
        inputs = [handmade.whole_numbers([thread, n], 1, 3, n, n) for n in sizes]
        expected = [handmade.convolved(x) for x in inputs]
        start.wait()
        return sum(
            np.array_equal(predictor.run({"x": inputs[n % 7]})[0], expected[n % 7])
            for n in range(RUNS)
        )

    with ThreadPoolExecutor(THREADS) as pool:
        assert list(pool.map(count_right_answers, range(THREADS))) == [RUNS] * THREADS


def test_threads_that_race_to_a_models_first_run_compile_it_once(monkeypatch):
    model, compiled = oarlock.load(*handmade.convolution()), []
    start, compile_model = threading.Barrier(THREADS), model._compile
    monkeypatch.setattr(model, "_compile", lambda *how: compiled.append(1) or compile_model(*how))

    def first_run(seed):
        x = handmade.whole_numbers(seed, 1, 3, 8, 8)
        start.wait()
        return np.array_equal(model.run({"x": x})[0], handmade.convolved(x))

    with ThreadPoolExecutor(THREADS) as pool:
        assert all(pool.map(first_run, range(THREADS)))
    assert compiled == [1]


@pytest.mark.parametrize("engine", ["native", "reference", "onnxruntime"])
def test_a_timeout_stops_an_endless_loop_and_leaves_the_predictor_usable(engine):
    predictor = oarlock.load(*handmade.count_to_ten()).compile(engine)
    with pytest.raises(LimitError, match="timeout"):
        predictor.run({"x": [0], "step": [0]}, timeout=0.05)
    assert predictor.run({"x": [0], "step": [3]}, timeout=60)[0] == 12


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")


@pytest.mark.parametrize(
    "scenario",
    [
        "spawn",
        pytest.param("fork", marks=needs_fork),
        pytest.param("fork_during_runs", marks=needs_fork),
        "exit_with_idle_workers",
        "exit_during_a_run",
        "idle",
        "interrupt",
        "beside_a_huge_array",
    ],
)
def test_in_a_process_of_its_own(scenario):
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-m", "model.scenarios", scenario],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
