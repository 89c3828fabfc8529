"""The benchmark's end of a child process."""

import json
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .environments import Failure, variables

SCRIPTS = Path(__file__).parent / "worker"


class Worker:
    """A process that runs worker/serve.py. Use it in a `with` statement."""

    def __init__(self, python: Sequence[str | Path], env: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [*python, SCRIPTS / "serve.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=env,
            text=True,
        )

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()

    def call(self, method: str, **arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            print(
                json.dumps([method, arguments], default=str), file=self._process.stdin, flush=True
            )
        line = self._process.stdout.readline()
        if not line:
            status = self._process.wait()
            self._log.seek(0)
            raise Failure(f"exit status {status}: {_last_line(self._log.read())}")
        answer = json.loads(line)
        if "error" in answer:
            raise Failure(_brief(answer["error"]))
        return answer["result"]

    def finish(self) -> None:
        """Let it exit by itself, so that it writes what it caches."""
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        self._process.stdin.close()
        self._process.stdin = None
        self._process.wait()

    def interrupt(self) -> None:
        """Press Ctrl-C."""
        self._process.send_signal(signal.SIGINT)

    def freeze(self) -> None:
        """Stop until the next call: thread pools that spin would slow whoever is timed next."""
        self._process.send_signal(signal.SIGSTOP)


def run_command(*command: str | Path, changes: Mapping[str, str] | None = None) -> str:
    """Run a command to its end and return what it printed. `changes` are to its environment."""
    env = {**variables(), **(changes or {})}
    done = subprocess.run(command, capture_output=True, errors="replace", env=env)
    if done.returncode:
        raise Failure(f"exit status {done.returncode}: {_last_line(done.stdout + done.stderr)}")
    return done.stdout


def _last_line(log: str) -> str:
    return _brief(log.strip().rpartition("\n")[2])


def _brief(message: str) -> str:
    """One line with no folders in it, fit for a published table."""
    summary = message.rpartition("Error Message Summary:")[2].lstrip("-\n ")
    return " ".join(re.sub(r"(/[\w.+-]+)+/", "", summary).split())[:160]


def megabytes(pid: int, field: str) -> float:
    """Resident memory: "VmRSS" now, or "VmHWM" at its peak. A process that has ended has none."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), 0)
