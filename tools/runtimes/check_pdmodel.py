"""Writes models as .pdmodel, and runs the files on a real runtime.

It fails on a wrong answer, unless a note or docs/guides/pdmodel.md foretells it. It also lists what
Oarlock refuses to write, and what the runtime refuses to run. For lite-arm, Lite only converts.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from runtimes.cases import from_corpus, from_recordings
from runtimes.sweep import sweep
from runtimes.worker import RUNTIMES

# Limits that docs/guides/pdmodel.md states, as parts of a case's name or of how it differs.
# A note on them would be given for most models.
STATED = {
    "paddle": ("maths-3.3-extremes_nan", "linalg-2.6-cov+corrcoef", "shape (1,), expected ()"),
    "lite": (
        *("special_float32", "compare-nan-epsilon", "_nan", "nanquantile"),  # NaN and infinity
        "negative_indices",
        "with_attributes.6",  # approximate GELU
        "lite_sparse",  # quantize ops that it skips
        *("shape (1,), expected ()", "shape (), expected (1,)"),
    ),
    "openvino": (),
}


def is_known(runtime, case, cause, notices):
    is_noted = any(runtime == "lite" or "Paddle Lite" not in notice for notice in notices)
    return is_noted or any(words in f"{case.name} {cause}" for words in STATED[runtime])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("python", help="a Python that has the runtime")
    parser.add_argument("parts", nargs="*", help="parts of the cases' names; default: every case")
    parser.add_argument("--corpus", help="take this corpus's models instead of the op recordings")
    parser.add_argument("--strict", action="store_true", help="fail unless every output is right")
    args = parser.parse_intermixed_args()
    cases = list(from_corpus(args.corpus) if args.corpus else from_recordings())
    for part in args.parts:
        if not any(part in case.name for case in cases):
            parser.error(f"no case's name holds {part!r}")
    cases = [case for case in cases if any(part in case.name for part in args.parts or [""])]
    counts = sweep(cases, args.python, args.runtime, partial(is_known, args.runtime.split("-")[0]))
    misses = counts.total() - counts["right"] if args.strict else counts["wrong"]
    sys.exit(misses > 0 or not counts["right"])


if __name__ == "__main__":
    main()
