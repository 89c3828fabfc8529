"""Export each public layer, function and vision model with real Paddle, and run it in Oarlock.

    python tools/surveying/survey.py 3.3 PYTHON                  PYTHON has paddlepaddle 3.3.1
    python tools/surveying/survey.py 2.6 PYTHON nn.functional    only names that hold these words

It prints the counts, and names everything that did not agree with Paddle.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from differential.replay import replay
from oarlock import OarlockError
from recording import archive


def judge(recording: archive.Recording, engine: str) -> tuple[str, str]:
    try:
        replay(recording, lambda model: model.compile(engine=engine).run)
    except OarlockError as error:
        return "refused", str(error)
    except AssertionError as error:
        return "differs", str(error).splitlines()[0]
    return "agrees", ""


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("release", choices=["2.6", "3.3"])
    parser.add_argument("python")
    parser.add_argument("words", nargs="*")
    parser.add_argument("--engine", default="native")
    args = parser.parse_args()

    quiet = {"PYTHONPATH": sys.path[0], "PYTHONWARNINGS": "ignore", "GLOG_minloglevel": "2"}
    counts: dict[str, Counter] = {}
    with tempfile.TemporaryDirectory() as folder:
        command = [args.python, "-m", "surveying.exporter", args.release, folder, *args.words]
        with subprocess.Popen(command, env=os.environ | quiet, stdout=subprocess.PIPE) as exporter:
            for line in exporter.stdout:
                name, verdict, reason = json.loads(line)
                if verdict == "exported":
                    path = Path(folder, name)
                    verdict, reason = judge(archive.loads(path.read_bytes())[name], args.engine)
                    path.unlink()
                counts.setdefault(name.rpartition(".")[0], Counter())[verdict] += 1
                if verdict != "agrees":
                    print(f"{name}: {verdict}: {reason[-200:]}", flush=True)
    for module, verdicts in counts.items():
        print(f"{module}: " + ", ".join(f"{n} {verdict}" for verdict, n in verdicts.most_common()))
    return int(bool(exporter.returncode) or any(v["differs"] for v in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
