"""Fixtures for tests that run the command."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from oarlock.cli import main
from pipeline import toys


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
def child(tmp_path, monkeypatch):
    """Runs the command in a process of its own, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, env=(), **options):
        done = subprocess.run(
            [sys.executable, "-m", "oarlock", *map(str, arguments)],
            env=os.environ | dict(env),
            encoding="utf-8",
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def segmenter(tmp_path):
    """Each pixel's class is its brightest channel."""
    return toys.echo(tmp_path / "seg", "Deploy: {transforms: []}", yml_name="deploy.yaml")


@pytest.fixture
def cluster():
    """Two workers in this process, so that they see what a test patches."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health pages, on a free port
    ) as started:
        yield started


@pytest.fixture
def arrays(oarlock):
    """The arrays that `oarlock run` gives for one input."""

    def run(*arguments):
        oarlock("run", *arguments, "-o", "arrays.npz", "--engine", "reference")
        with np.load("arrays.npz") as saved:
            return dict(saved)

    return run
