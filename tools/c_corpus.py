"""Compiles corpus models to C libraries, and compares what a C program gives with Paddle's outputs.

    python tools/c_corpus.py [--target aarch64-linux] [--valgrind] CORPUS [PATTERN...]

Each library takes the range of sizes that its model's samples span. Every variant that can run here
is run. Ragged cases are left out, and one with control flow may be refused by name.
"""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from oarlock.engines.native.library.platforms import Platform
from oarlock.errors import OarlockError, UnsupportedError
from oarlock.formats.read import read_model
from oarlock.model.c_library import LibraryRequest, write_library
from oarlock.model.c_program import CProgram
from oarlock.model.write_guard import WriteGuard

REFUSED = "refused"
CONTROL_FLOW = r"while|conditional_block|\bif\b|recurrent|split_lod_tensor"
VALGRIND = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full", "--fair-sched=yes"]


def ranges_of(samples):
    return {
        name: [range(min(n), max(n) + 1) for n in zip(*(x.inputs[name].shape for x in samples))]
        for name in samples[0].inputs
    }


def may_be_refused(case, error):
    has_flow = any(re.search(CONTROL_FLOW, op) for op in case.meta["ops"])
    return isinstance(error, UnsupportedError) and has_flow


def fault_of(args, case):
    """None if it agrees."""
    samples, where = list(case.samples()), Platform.named(args.target)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        program = read_model(case.lay_out(work / "model"))
        if any(sample.lods for sample in samples):
            return REFUSED
        request = LibraryRequest("model", where, ranges_of(samples), is_verified=False)
        try:
            _, verdicts = write_library(program, work / "c", request, WriteGuard([program]))
            example = CProgram(work / "c", "model", where, work)
            for sample in samples:
                inputs = [sample.inputs[port.name] for port in program.inputs]
                dtypes = [output.dtype for output in sample.outputs]
                results = [example.run(inputs, dtypes, n) for n in range(len(verdicts))]
                if not any(results):
                    return "no variant runs here"
                for variant, outputs in zip(verdicts, results):
                    if outputs and (fault := case.fault(outputs, sample.outputs)):
                        return f"{variant}, {fault}"
        except OarlockError as error:
            return REFUSED if may_be_refused(case, error) else str(error)
        return valgrind_report(example, work) if args.valgrind else None


def valgrind_report(example, work):
    """On the last sample, whose file is still there."""
    command = [*VALGRIND, example.path, "inputs", "outputs"]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True)
    return f"valgrind: {done.stderr[:600]}" if done.returncode else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("patterns", nargs="*", help="parts of case names; default: every case")
    parser.add_argument("--target", default=str(Platform.here()))
    parser.add_argument("--valgrind", action="store_true")
    args = parser.parse_args()
    sys.path.insert(0, str(args.corpus))
    cases = importlib.import_module("corpus").find(args.corpus, args.patterns)
    faults = []
    with ProcessPoolExecutor(min(os.cpu_count(), 4)) as pool:
        for case, fault in zip(cases, pool.map(partial(fault_of, args), cases)):
            faults.append(fault)
            if fault not in (None, REFUSED):
                print(f"{case.name}: {fault}", flush=True)
    passed, refused = faults.count(None), faults.count(REFUSED)
    failed = len(faults) - passed - refused
    print(
        f"C on {args.target}: {passed} passed, {refused} ragged or refused by name, {failed} failed"
    )
    sys.exit(1 if failed or not passed else 0)


if __name__ == "__main__":
    main()
