"""Finding inputs, saving results, and going on after a kill."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from oarlock.pipeline.outputs.result_files.base import ResultFile
from oarlock.pipeline.outputs.result_files.npz import Npz
from pipeline import toys

OPTIONS = ["--size", 1, "--engine", "reference"]


@pytest.fixture
def echo(tmp_path):
    return toys.echo(tmp_path / "echo")


def numbered(count):
    """Images whose red level is their number."""
    return [toys.image(os.path.join("in", f"{i:03}.png"), color=(i, 0, 0)) for i in range(count)]


def saved_levels(name):
    """Each saved result's input and red level, in order."""
    if name.endswith(".npz"):
        with np.load(name) as saved:
            pairs = [(key.removesuffix("/y"), saved[key]) for key in saved.files]
    else:
        records = map(json.loads, Path(name).read_text("utf-8").splitlines())
        pairs = [(record["input"], record["outputs"]["y"]) for record in records]
    return [(os.path.normpath(path), round(np.ravel(y)[0] * 255)) for path, y in pairs]


def test_files_folders_and_globs_give_each_image_once(oarlock, echo):
    for name in ["d/b.png", "d/a.JPG", "d/e/c.png", "d/.hidden/x.png", "g/[1].png", "g/2.png"]:
        toys.image(name)
    Path("d/notes.txt").write_text("not an image")
    records = oarlock("run", echo, "g/[1].png", "d", "**/*.png", "--json", *OPTIONS).records
    inputs = [Path(record["input"]).as_posix() for record in records]
    assert inputs == ["g/[1].png", "d/a.JPG", "d/b.png", "d/e/c.png", "g/2.png"]
    assert "no images or arrays in *.gif" in oarlock("run", echo, "*.gif", status=1).err


@pytest.mark.parametrize("output", ["out.jsonl", "out.npz"])
def test_unreadable_files_are_reported_and_tried_again(oarlock, echo, output):
    paths = numbered(4)
    Path(paths[1]).write_bytes(Path(paths[1]).read_bytes()[:45])
    Path(paths[2]).write_text("<html>")
    err = oarlock("run", echo, "in", "gone.png", "-o", output, *OPTIONS, status=1).err
    assert all(f"error: {path}: " in err for path in (paths[1], paths[2], "gone.png"))
    assert "2 of 5 results" in err
    numbered(4)
    oarlock("run", echo, Path("in").resolve(), "-o", output, "--resume", *OPTIONS)
    assert [level for _, level in saved_levels(output)] == [0, 3, 1, 2]


@pytest.mark.parametrize("output", ["out.jsonl", "out.npz"])
@pytest.mark.parametrize("cut", [0, 1, 30, 200, 400])
def test_resume_after_a_torn_write(oarlock, echo, monkeypatch, output, cut):
    paths = numbered(6)
    oarlock("run", echo, "in", "-o", output, "--mean", 0.5, *OPTIONS)  # stale, and to be replaced
    with monkeypatch.context() as killed:
        killed.setattr(Npz, "close", ResultFile.close)
        oarlock("run", echo, *paths[:5], "-o", output, *OPTIONS)
    growing = Path(output.replace(".npz", ".npz.unfinished"))
    os.truncate(growing, growing.stat().st_size - cut)
    for _ in range(2):
        oarlock("run", echo, "in", "-o", output, "--resume", *OPTIONS)
        assert saved_levels(output) == [(path, i) for i, path in enumerate(paths)]
    assert not list(Path().glob("*.unfinished"))


def test_resume_after_a_real_kill(oarlock, echo):
    paths = numbered(250)
    arguments = ["run", echo, "in", "-o", "out.jsonl", *OPTIONS]
    with subprocess.Popen([sys.executable, "-m", "oarlock", *map(str, arguments)]) as job:
        while job.poll() is None and not (
            os.path.exists("out.jsonl") and os.stat("out.jsonl").st_size
        ):
            time.sleep(0.001)
        job.kill()
    assert os.path.getsize("out.jsonl")
    oarlock(*arguments, "--resume")
    assert saved_levels("out.jsonl") == [(path, i) for i, path in enumerate(paths)]


def test_names_survive_a_c_locale(echo, monkeypatch):
    monkeypatch.chdir(echo)
    path = toys.image(os.path.join("图 片", "猫.png"))
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "oarlock", "run", echo, "图 片", *map(str, OPTIONS)]
    assert json.loads(subprocess.check_output([*command, "--json"], env=env))["input"] == path


@pytest.mark.parametrize("output", ["out.jsonl", "out.npz"])
def test_resume_never_mixes_jobs(oarlock, echo, output):
    numbered(2)
    resume = ["-o", output, "--resume", *OPTIONS]
    oarlock("run", echo, "in", *resume)
    before = Path(output).read_bytes()
    assert "other options" in oarlock("run", echo, "in", "--bgr", *resume, status=1).err
    elsewhere = toys.image("other.png")
    assert "none for these inputs" in oarlock("run", echo, elsewhere, *resume, status=1).err
    assert Path(output).read_bytes() == before
    Path(output).write_text("my notes\n")
    assert "did not write it" in oarlock("run", echo, "in", *resume, status=1).err


def test_arrays_go_in_by_name(oarlock, arrays, tmp_path):
    ops = [("elementwise_sub", {"X": "a", "Y": "b"}, "c", {"axis": -1})]
    model = toys.save_model(
        tmp_path / "m", {"a": [-1], "b": [-1]}, ops, {"c": [-1]}, "Preprocess: ["
    )
    np.save("five.npy", [5.0])
    np.save("two.npy", [2.0])
    np.savez("both.npz", b=[1.0], a=[8.0])
    assert arrays(model, "b=two.npy", "a=five.npy")["c"].tolist() == [3]
    assert oarlock("run", model, "both.npz").out == "both.npz\n  c  float32[1]  7\n"
    assert "NAME=FILE" in oarlock("run", model, "five.npy", "two.npy", status=1).err
    assert "is an input" in oarlock("run", model, "both.npz", "-o", "both.npz", status=1).err
    assert "are for images" in oarlock("run", model, "both.npz", "--bgr", status=1).err
    np.savez("pickled.npz", a=np.array([{}]), b=[1.0])
    assert "cannot read its arrays" in oarlock("run", model, "pickled.npz", status=1).err


def test_offsets_travel_beside_a_ragged_array(arrays, tmp_path):
    model = toys.save_model(tmp_path / "m", {"x": [-1, 1]}, [], {"x": [-1, 1]}, lod_level=2)
    np.savez("in.npz", **{"x": np.ones((5, 1)), "x.lod": [0, 2, 5], "x.lod1": [0, 2]})
    got = arrays(model, "in.npz")
    assert (got["x.lod"].tolist(), got["x.lod1"].tolist()) == ([0, 2, 5], [0, 2])


def test_a_cluster_gives_the_local_results_and_is_left_clean(oarlock, cluster):
    Path(numbered(30)[7]).write_text("broken")
    local = oarlock("run", toys.SHAPES, "in", "gone.png", "--json", status=1)
    options = ["--json", "--scheduler", cluster.scheduler_address]
    spread = oarlock("run", toys.SHAPES, "in", "gone.png", *options, status=1)
    workers = list(cluster.workers.values())
    assert all(worker.state.executed_count for worker in workers)
    assert not [name for worker in workers for name in worker.plugins if "oarlock" in name]
    assert len(local.records) == 29
    assert spread.records == local.records
    assert local.err in spread.err
