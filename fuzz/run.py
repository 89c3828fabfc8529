"""Fuzz the readers and the lowering, starting from the test suite's own models.

    pip install atheris
    python fuzz/run.py files 600
    python fuzz/run.py archives 120
    python fuzz/run.py programs 600
    python fuzz/run.py native 600
    python fuzz/run.py onnx-files 600
    python fuzz/run.py onnx-graphs 600

Anything but a result or an OarlockError is a fault, and so is passing the time or memory cap. The
first input for each kind of fault is kept in build/fuzz/faults; give its path in place of the
seconds to see the traceback. Nothing stops at a fault, and the exit status says if there was one.
"""

import argparse
import os
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "fuzz"
os.environ["OARLOCK_CACHE_DIR"] = str(WORK / "kernels")
sys.path += [str(ROOT / "tools"), str(ROOT / "tests")]
# Lower than the defaults, so that whatever they admit fits under the memory cap.
os.environ |= {"OARLOCK_MAX_TENSOR_BYTES": str(1 << 26), "OARLOCK_MAX_ARCHIVE_BYTES": str(1 << 26)}
os.environ["OARLOCK_MAX_MEMORY_BYTES"] = str(1 << 30)

with atheris.instrument_imports(include=["oarlock"]):
    from onnx_targets import ONNX_TARGETS
    from targets import TARGETS

    import oarlock
    from oarlock.frontends.onnx.registry import onnx_rules
    from oarlock.frontends.paddle.registry import rules

    # These import the rules, so that they are instrumented too.
    rules("legacy")
    onnx_rules()

TARGETS |= ONNX_TARGETS

MEMORY_CAP_BYTES = 3 << 30
CPU_SECONDS_FOR_AN_INPUT = 10


class Hang(BaseException):
    pass


class Campaign:
    def __init__(self, name, seconds):
        self.name, self.seconds = name, seconds
        self.start = time.process_time()
        self.outcomes = Counter()
        self.faults, self.kinds = 0, set()

    def try_input(self, data):
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_FOR_AN_INPUT)
        try:
            TARGETS[self.name].run(data)
            self.outcomes["accepted"] += 1
        except oarlock.OarlockError as error:
            self.outcomes["refused"] += 1
            if isinstance(error.__context__, MemoryError):  # only the cap stopped it
                self._keep(data, error.__context__)
        except (Exception, Hang) as error:
            self._keep(data, error)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if time.process_time() - self.start > self.seconds:
            print(f"{self.name}: {dict(self.outcomes)}, {self.faults} faults", flush=True)
            os._exit(bool(self.kinds))  # libFuzzer never returns

    def _keep(self, data, error):
        self.faults += 1
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((f for f in reversed(frames) if "oarlock" in f.filename), frames[-1])
        kind = f"{self.name}-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
        if kind not in self.kinds:
            self.kinds.add(kind)
            (WORK / "faults" / kind).write_bytes(data)
            print(f"FAULT {kind}: {str(error)[:150]!r}", flush=True)


def stop(*_):
    raise Hang


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("seconds", help="processor time to spend, or the path of one input to run")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    signal.signal(signal.SIGVTALRM, stop)
    warnings.simplefilter("ignore")
    if not args.seconds.isdigit():
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_FOR_AN_INPUT)
        TARGETS[args.target].run(Path(args.seconds).read_bytes())
        return

    corpus = WORK / args.target
    for folder in (corpus, WORK / "faults"):
        folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(TARGETS[args.target].seeds()):
        (corpus / f"seed-{index}").write_bytes(seed)
    flags = ["-verbosity=0", "-rss_limit_mb=0", "-timeout=600", f"-artifact_prefix={WORK}/faults/"]
    campaign = Campaign(args.target, int(args.seconds))
    atheris.Setup([sys.argv[0], *flags, str(corpus)], campaign.try_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
