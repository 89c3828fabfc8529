"""Writes each case as .pdmodel, has a runtime run the file, and judges what comes back."""

import pickle
import subprocess
import tempfile
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from oarlock import OarlockError
from oarlock.model.saving import save_pdmodel

OUTCOMES = ("right", "refused", "not run", "noted", "wrong")


def write(case, folder):
    """Gives the notes."""
    with tempfile.TemporaryDirectory() as scratch:
        program = case.read(Path(scratch))
        if case.output is not None:
            program = replace(program, outputs=[program.outputs[case.output]])
        saved = save_pdmodel(program, folder / "model.pdmodel", verified=False)
    feeds = [{x.name: _plain(*feed[x.name]) for x in program.inputs} for feed in case.feeds]
    (folder / "feeds.pickle").write_bytes(pickle.dumps(feeds, 4))
    return saved.notices


def _plain(array, lod):
    """The two NumPys cannot read each other's pickles."""
    return array.dtype.name, array.shape, array.tobytes(), lod


def judge(case, folder):
    if not (folder / "outputs.pickle").exists():
        log = " ".join((folder / "log.txt").read_text(errors="replace").split())
        return "not run", log[-260:] or "it crashed or hung"
    results = pickle.loads((folder / "outputs.pickle").read_bytes())
    for outputs, wanted in zip(results, case.expected):  # Lite for ARM only converts, so has none.
        if len(outputs) < len(wanted):
            return "wrong", f"{len(outputs)} outputs, expected {len(wanted)}"
        for position, ((dtype, shape, data), expected) in enumerate(zip(outputs, wanted)):
            if fault := case.fault(np.frombuffer(data, dtype).reshape(shape), expected):
                return "wrong", f"output {position}: {fault}"
    return "right", ""


def outcomes(cases, python, runtime):
    """For each case: itself, its outcome, the cause of that, and the notes on its file."""
    with tempfile.TemporaryDirectory() as scratch:
        written = []
        for case in cases:
            try:
                written.append((case, write(case, Path(scratch, case.name))))
            except OarlockError as error:
                yield case, "refused", str(error), ()
        worker = Path(__file__).with_name("worker.py")
        subprocess.run([python, worker, runtime, scratch], check=True)
        for case, notices in written:
            yield case, *judge(case, Path(scratch, case.name)), notices


def sweep(cases, python, runtime, is_known):
    """Prints all that is not right, and counts the outputs with each outcome.

    A case that fails is taken again one output at a time, since one op can hide the rest.
    `is_known(case, cause, notices)` says whether a wrong answer is a stated limit.
    """
    warnings.simplefilter("ignore")
    counts = Counter()
    while cases:
        again = []
        for case, outcome, cause, notices in outcomes(cases, python, runtime):
            if outcome in ("not run", "wrong") and case.for_each_output():
                again += case.for_each_output()
                continue
            outcome = "noted" if outcome == "wrong" and is_known(case, cause, notices) else outcome
            counts[outcome] += len(case.expected[0])
            if cause:
                print(f"{outcome:8} {case.name}: {cause}", flush=True)
        cases = again
    print(f"{runtime}, outputs:", ", ".join(f"{counts[key]} {key}" for key in OUTCOMES))
    return counts
