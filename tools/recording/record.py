"""Record what real Paddle computes for the cases in tools/recording/cases.

    python tools/recording/record.py                    every case
    python tools/recording/record.py maths              one family
    python tools/recording/record.py maths:clip,sum     those of its cases whose names hold these
    python tools/recording/record.py maths --new        only the cases that have no recording yet

Each release needs a Python that has it installed, given by a flag or an environment variable.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from recording.archive import RELEASES


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("selection", nargs="*", metavar="FAMILY[:WORD,...]")
    parser.add_argument("--new", action="store_true", help="keep the recordings that exist")
    parser.add_argument("--release", action="append", choices=RELEASES, help="only this release")
    for release, version in RELEASES.items():
        name = "paddle" + release.replace(".", "")
        parser.add_argument(
            f"--{name}",
            dest=release,
            metavar="PYTHON",
            default=os.environ.get(f"{name.upper()}_PYTHON"),
            help=f"a Python with paddlepaddle {version}; default: ${name.upper()}_PYTHON",
        )
    args = parser.parse_args()

    pythons = {release: vars(args)[release] for release in args.release or RELEASES}
    if missing := [release for release, python in pythons.items() if not python]:
        parser.error(f"no Python given for Paddle {', '.join(missing)}; or choose with --release")
    environment = os.environ | {
        "PYTHONPATH": sys.path[0],
        "PYTHONHASHSEED": "0",
        "PYTHONWARNINGS": "ignore",
        "GLOG_minloglevel": "2",
        "OMP_NUM_THREADS": "1",
    }
    failed = False
    for release, python in pythons.items():
        command = [python, "-m", "recording.worker", release, "new" if args.new else "all"]
        failed |= subprocess.run(command + args.selection, env=environment).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
