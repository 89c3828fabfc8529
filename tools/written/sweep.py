"""Writes each case as .pdmodel, has a runtime run the file, and judges what comes back."""

import argparse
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
from written.cases import from_corpus, from_recordings

OUTCOMES = ("right", "refused", "not run", "noted", "wrong")


def parser(description):
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    made.add_argument("python", help="a Python that has the runtime")
    made.add_argument("parts", nargs="*", help="parts of the cases' names; by default, every case")
    made.add_argument("--corpus", help="take the models in this corpus instead of the recordings")
    return made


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
    for outputs, wanted in zip(
        pickle.loads((folder / "outputs.pickle").read_bytes()), case.expected
    ):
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
        subprocess.run([python, worker, runtime, scratch], capture_output=True, check=True)
        for case, notices in written:
            yield case, *judge(case, Path(scratch, case.name)), notices


def sweep(options, runtime, is_known):
    """Prints all that is not right, and gives the number of wrong answers.

    A recording that fails is taken again one output at a time, since one op can hide the rest.
    `is_known(case, cause, notices)` says whether a wrong answer is a stated limit.
    """
    warnings.simplefilter("ignore")
    cases = from_corpus(options.corpus) if options.corpus else from_recordings()
    cases = [c for c in cases if not options.parts or any(p in c.name for p in options.parts)]
    counts = Counter()
    while cases:
        again = []
        for case, outcome, cause, notices in outcomes(cases, options.python, runtime):
            if outcome in ("not run", "wrong") and not options.corpus and case.for_each_output():
                again += case.for_each_output()
                continue
            outcome = "noted" if outcome == "wrong" and is_known(case, cause, notices) else outcome
            counts[outcome] += 1 if options.corpus else len(case.expected[0])
            if cause:
                print(f"{outcome:8} {case.name}: {cause}", flush=True)
        cases = again
    unit = "models" if options.corpus else "outputs"
    print(f"{runtime}, {unit}:", ", ".join(f"{counts[key]} {key}" for key in OUTCOMES))
    return counts["wrong"]
