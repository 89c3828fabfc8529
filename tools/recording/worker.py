"""Brings one release's archives up to date. record.py starts it with that release's Python."""

from __future__ import annotations

import os
import pkgutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import paddle

from recording import archive, cases, oracle
from recording.table import Case, load_table

SECONDS_FOR_A_CASE = 120


def main(release: str, mode: str, *selection: str) -> int:
    if paddle.__version__ != archive.RELEASES[release]:
        sys.exit(f"expected Paddle {archive.RELEASES[release]}, found {paddle.__version__}")
    failures = 0
    for choice in selection or [module.name for module in pkgutil.iter_modules(cases.__path__)]:
        family, _, words = choice.partition(":")
        failures += _update(family, release, words.split(","), only_new=mode == "new")
    return int(failures > 0)


def _update(family: str, release: str, words: list[str], only_new: bool) -> int:
    table = {name: case for name, case in load_table(family).items() if release in case.releases}
    path = archive.path_of(family, release)
    before = archive.read(path) if path.exists() else {}
    after = {name: recording for name, recording in before.items() if name in table}
    chosen = [n for n in table if any(w in n for w in words) and not (only_new and n in after)]
    for name in chosen:
        after.pop(name, None)
        after.update(_record_in_child(name, table[name]))
    if archive.dumps(after) != archive.dumps(before):
        archive.write(path, after) if after else path.unlink()
    failures = sum(name not in after for name in chosen)
    if table:
        print(f"{family}-{release}: {len(chosen) - failures} recorded, {failures} failed")
    return failures


def _record_in_child(name: str, case: Case) -> dict[str, archive.Recording]:
    """A fresh process keeps Paddle's counters, and its crashes, from reaching the next case."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result")
        sys.stdout.flush()
        child = os.fork()
        if child == 0:
            signal.alarm(SECONDS_FOR_A_CASE)
            try:
                result.write_bytes(archive.dumps({name: oracle.record(name, case, Path(scratch))}))
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                lines = [f.lineno for f in frames if Path(f.filename).parent.name == "cases"]
                message = " ".join(str(error).split())[-500:]
                print(f"  {name}, lines {lines}: {type(error).__name__}: {message}", flush=True)
            finally:
                os._exit(0)
        if os.waitpid(child, 0)[1]:
            print(f"  {name}: Paddle crashed or hung")
        return archive.loads(result.read_bytes()) if result.exists() else {}


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
