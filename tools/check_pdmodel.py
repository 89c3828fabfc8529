"""Writes every recording as .pdmodel, and runs the file on real Paddle 2.6.

It fails if Paddle gives a wrong answer. It also lists what Oarlock refuses to write, and what
Paddle refuses to run.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from written.sweep import parser, sweep

# Limits that docs/guides/pdmodel.md states. A note on them would be given for most models.
STATED = ("maths-3.3-extremes_nan", "linalg-2.6-cov+corrcoef")


def is_known(case, cause, notices):
    is_noted = any("Paddle Lite" not in notice for notice in notices)
    return is_noted or "shape (1,), expected ()" in cause or any(n in case.name for n in STATED)


if __name__ == "__main__":
    made = parser(__doc__)
    made.add_argument("--unoptimized", action="store_true", help="turn Paddle's optimizers off")
    options = made.parse_intermixed_args()
    sys.exit(
        sweep(options, "paddle-unoptimized" if options.unoptimized else "paddle", is_known) > 0
    )
