"""Writes every recording as .pdmodel, converts the file with Paddle Lite, and runs it on x86.

It fails if Lite gives a wrong answer that no note has foretold. It also lists what Lite refuses.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from written.sweep import parser, sweep

# Limits that docs/guides/pdmodel.md states. A note on them would be given for most models.
STATED = (
    *("special_float32", "compare-nan-epsilon", "_nan", "nanquantile"),  # NaN and infinity
    "negative_indices",
    "with_attributes.6",  # approximate GELU
    "lite_sparse",  # roundings to int8 that it skips
)
STATED_CAUSES = ("shape (1,), expected ()", "shape (), expected (1,)")


def is_known(case, cause, notices):
    is_stated = any(n in case.name for n in STATED) or any(c in cause for c in STATED_CAUSES)
    return bool(notices) or is_stated


if __name__ == "__main__":
    made = parser(__doc__)
    made.add_argument("--arm", action="store_true", help="only convert, for ARM")
    options = made.parse_intermixed_args()
    sys.exit(sweep(options, "lite-arm" if options.arm else "lite", is_known) > 0)
