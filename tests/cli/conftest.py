import json
from typing import NamedTuple

import numpy as np
import pytest

from oarlock.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def oarlock(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def arrays(oarlock):
    """The arrays that `oarlock run` gives for one input."""

    def run(*arguments):
        oarlock("run", *arguments, "-o", "arrays.npz", "--engine", "reference")
        with np.load("arrays.npz") as saved:
            return dict(saved)

    return run
