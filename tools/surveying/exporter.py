"""Records one call of each public name, and prints a line of JSON about it."""

from __future__ import annotations

import json
import operator
import os
import sys
import tempfile
from pathlib import Path

import paddle

from recording import archive, oracle
from recording.inputs import Input
from recording.table import Case
from surveying import calls

MODULES = ("nn", "nn.functional", "vision.ops", "vision.models")


def public_names() -> dict[str, object]:
    """Aliases count once."""
    found: dict[int, tuple[str, object]] = {}
    for path in MODULES:
        module = operator.attrgetter(path)(paddle)
        for name in sorted(module.__all__):
            target = getattr(module, name)
            found.setdefault(id(target), (f"{path}.{name}", target))
    return dict(found.values())


def as_case(target, call: calls.Call) -> Case:
    def build(*variables):
        remaining = iter(variables)
        arguments = [next(remaining) if isinstance(a, Input) else a for a in call.arguments]
        function = target if call.make is None else call.make(target)
        if isinstance(function, paddle.nn.Layer):
            function.eval()
        results = function(*arguments, **call.keywords)
        return [r for r in results if r is not None] if isinstance(results, tuple) else results

    inputs = tuple(a for a in call.arguments if isinstance(a, Input))
    return Case(build, inputs, [], False, {"tolerance": 1e-4, "random": call.random})


def export(name: str, case: Case, folder: Path) -> str:
    """In a process of its own, since Paddle may crash. Gives what went wrong, if anything did."""
    failure = folder / "failure"
    failure.write_text("Paddle crashed")
    child = os.fork()
    if child == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        try:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                recording = oracle.record(name, case, Path(scratch))
            (folder / name).write_bytes(archive.dumps({name: recording}))
            failure.write_text("")
        except Exception as error:
            failure.write_text(f"{type(error).__name__}: {' '.join(str(error).split())[:180]}")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    return failure.read_text()


def main(release: str, folder: str, *words: str) -> None:
    if paddle.__version__ != archive.RELEASES[release]:
        sys.exit(f"expected Paddle {archive.RELEASES[release]}, found {paddle.__version__}")
    for name, target in public_names().items():
        if words and not any(word in name for word in words):
            continue
        call = calls.find(name)
        if call is None:
            verdict = "not tried", "calls.py has no call for it"
        elif isinstance(call, str):
            verdict = "not an export", call
        elif failure := export(name, as_case(target, call), Path(folder)):
            verdict = "failed in Paddle", failure
        else:
            verdict = "exported", ""
        print(json.dumps([name, *verdict]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
