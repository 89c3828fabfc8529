"""A model's second load does no work, and nothing that happens to the cache changes a result."""

import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest

import oarlock
from model import handmade
from oarlock.engines.native import preparation
from oarlock.engines.native.segment import Segment
from oarlock.errors import InputError, ModelError
from oarlock.frontends import programs
from pipeline.toys import SHAPES

X = handmade.whole_numbers(1, 1, 3, 9, 11)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_MODEL_CACHE", "1")
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path / "cache" / "models"
    settle()


@pytest.fixture
def work(monkeypatch):
    """The slow things that have been done."""
    done = []

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: done.append(name) or function(*a, **k))

    count(programs, "lower_program")
    count(preparation, "prepare")
    count(Segment, "template")
    return done


def settle():
    for thread in threading.enumerate():
        if thread.name == "oarlock-background":
            thread.join()


def saved(folder, files):
    folder.mkdir(exist_ok=True)
    for suffix, data in zip(("pdmodel", "pdiparams"), files):
        if data:
            (folder / f"model.{suffix}").write_bytes(data)
    return folder


@pytest.fixture
def path(tmp_path):
    return saved(tmp_path / "model", handmade.convolution())


def run(path, x=X, **settings):
    result = oarlock.load(path).compile(**settings).run({"x": x})[0]
    settle()
    return result


def entries(folder):
    return list(folder.iterdir()) if folder.exists() else []


def test_the_second_load_does_no_work_at_any_size_or_thread_count(path, work):
    run(path, threads=2)
    assert work == ["lower_program", "prepare", "template"]
    for threads, x in [(2, X), (1, handmade.whole_numbers(2, 1, 3, 70, 33))]:
        np.testing.assert_array_equal(run(path, x, threads=threads), handmade.convolved(x))
    assert len(work) == 3


def test_a_trace_that_a_later_process_makes_is_kept_too(path, work):
    batch = handmade.whole_numbers(3, 4, 3, 9, 11)
    for x in (X, batch, X, batch):
        np.testing.assert_array_equal(run(path, x), handmade.convolved(x))
    assert work == ["lower_program", "prepare", "template", "template"]


def test_a_warm_process_imports_no_reader_front_end_or_generator():
    script = f"""
import sys, numpy, oarlock
oarlock.load({str(SHAPES)!r}).run({{"x": numpy.zeros((1, 3, 32, 32), "float32")}})
print(*sys.modules)
"""
    cold, warm = (subprocess.check_output([sys.executable, "-c", script]).decode() for _ in "ab")
    for name in ("formats.pir", "frontends.paddle", "passes", "native.kernels", "codegen.jit"):
        assert f".{name}" in cold and f".{name}" not in warm


def test_a_model_that_never_runs_is_stored_at_exit(path, work):
    script = f"import oarlock; oarlock.load({str(path)!r}).compile()"
    subprocess.run([sys.executable, "-c", script], check=True)
    np.testing.assert_array_equal(run(path), handmade.convolved(X))
    assert work == ["template"]


def test_changed_weights_of_the_same_size_and_time_are_seen(path):
    run(path)
    weights = path / "model.pdiparams"
    status, data = weights.stat(), weights.read_bytes()
    weights.write_bytes(data.replace(handmade.FILTER.tobytes(), (2 * handmade.FILTER).tobytes()))
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    np.testing.assert_array_equal(run(path), 2 * handmade.convolved(X))


def test_a_file_that_appears_or_goes_is_seen(path, work):
    run(path)
    (path / "inference.yml").write_text("Global: {}")
    run(path)
    assert work.count("lower_program") == 2
    (path / "model.pdiparams").unlink()
    with pytest.raises(ModelError, match="missing"):
        oarlock.load(path)


def test_a_cached_model_can_do_everything_after_its_files_are_gone(path):
    run(path)
    model = oarlock.load(path)
    shutil.rmtree(path)
    for runner in (model, model.compile("reference"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(runner.run({"x": X})[0], handmade.convolved(X))
    assert model.to_onnx().graph.input[0].name == "x"


def test_outputs_and_precisions_have_their_own_entries(path, work):
    for _ in range(2):
        np.testing.assert_array_equal(run(path), handmade.convolved(X))
        assert oarlock.load(path, outputs=["c"]).run({"x": X})[0].min() < 0
        run(path, precision="int8")
    assert work.count("prepare") == 3


def test_a_loop_and_an_error_survive_the_cache(tmp_path, work):
    path = saved(tmp_path / "loop", handmade.count_to_ten())
    for _ in range(2):
        model = oarlock.load(path)
        assert model.run({"x": [1], "step": [4]})[0] == 13
        with pytest.raises(InputError, match="'step' is missing"):
            model.run({"x": [1]})
        settle()
    assert work.count("prepare") == 1


@pytest.mark.parametrize("given", ["both", "weights", "archive", "pickle"])
def test_a_model_given_as_bytes_is_never_written(given, path, folder, tmp_path):
    program, weights = handmade.convolution()
    with tarfile.open(tmp_path / "model.tar", "w") as archive:
        archive.add(path, "model")
    model = {
        "both": lambda: oarlock.load(program, weights),
        "weights": lambda: oarlock.load(path / "model.pdmodel", weights),
        "archive": lambda: oarlock.load((tmp_path / "model.tar").read_bytes()),
        "pickle": lambda: pickle.loads(pickle.dumps(oarlock.load(program, weights))),
    }[given]()
    model.run({"x": X})
    settle()
    assert entries(folder) == []


@pytest.mark.parametrize("variable", ["OARLOCK_MODEL_CACHE", "OARLOCK_MAX_CACHE_BYTES"])
def test_it_can_be_turned_off(variable, path, folder, work, monkeypatch):
    monkeypatch.setenv(variable, "0")
    run(path), run(path)
    assert (entries(folder), work.count("prepare")) == ([], 2)


def test_a_wrong_switch_is_refused(path, monkeypatch):
    monkeypatch.setenv("OARLOCK_MODEL_CACHE", "no")
    with pytest.raises(InputError, match="OARLOCK_MODEL_CACHE is 0 or 1"):
        oarlock.load(path)


def test_the_cache_keeps_to_its_limit(tmp_path, folder, monkeypatch):
    run(saved(tmp_path / "first", handmade.convolution()))
    limit = 3 * sum(entry.stat().st_size for entry in entries(folder))
    monkeypatch.setenv("OARLOCK_MAX_CACHE_BYTES", str(limit))
    for number in range(8):
        run(saved(tmp_path / str(number), handmade.convolution()))
        assert 0 < sum(x.stat().st_size for x in folder.parent.glob("*/*")) <= limit


@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize("place", [20, -3, None], ids=["key", "last array", "cut short"])
def test_damage_to_any_entry_is_mended(which, place, path, folder, work):
    run(path)
    entry = sorted(entries(folder), key=lambda entry: entry.stat().st_size)[which]
    data = bytearray(entry.read_bytes())
    if place is None:
        del data[len(data) // 2 :]
    else:
        data[place] ^= 64
    entry.write_bytes(data)
    np.testing.assert_array_equal(run(path), handmade.convolved(X))
    done = len(work)
    np.testing.assert_array_equal(run(path), handmade.convolved(X))
    assert len(work) == done > 3


def test_a_nearly_full_disk_is_left_alone(path, folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9000, 0, 9000))
    np.testing.assert_array_equal(run(path), handmade.convolved(X))
    assert sum(entry.stat().st_size for entry in entries(folder)) < 9000 // 4


def test_a_model_with_a_custom_op_is_not_kept(tmp_path, folder):
    ops = [handmade.op("cached_or_not", {"X": "x"}, {"Out": "y"})]
    path = saved(tmp_path / "own", handmade.files({"x": ("float32", [-1])}, ops, "y", inner="y"))
    for factor in (2, 3):
        oarlock.register_op("cached_or_not", lambda x, factor=factor: x * factor)
        assert run(path, np.float32([5])) == 5 * factor
    assert entries(folder) == []


def test_processes_that_race_get_right_results_and_leave_a_whole_cache(path, work):
    script = f"""
import oarlock
from model import handmade
for seed in range(4):
    x = handmade.whole_numbers(seed, 1 + seed % 2, 3, 9 + seed, 11)
    assert (oarlock.load({str(path)!r}).run({{"x": x}})[0] == handmade.convolved(x)).all()
"""
    command, tests = [sys.executable, "-c", script], Path(__file__).parents[1]
    racers = [subprocess.Popen(command, cwd=tests) for _ in range(3)]
    assert [racer.wait(120) for racer in racers] == [0] * 3
    np.testing.assert_array_equal(run(path), handmade.convolved(X))
    assert "prepare" not in work
