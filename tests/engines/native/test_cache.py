"""The kernel cache saves compiling, and nothing that happens to it changes an answer."""

import errno
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import oarlock
from engines.native.agreement import agree, noise
from model import handmade
from oarlock import cache
from oarlock.engines.native import engine
from oarlock.engines.native.base import host
from oarlock.engines.native.base.host import instruction_set
from oarlock.engines.native.base.target import Caches
from oarlock.engines.native.codegen import jit, linker
from oarlock.errors import InputError
from pipeline.toys import SHAPES

X = handmade.whole_numbers(1, 1, 3, 9, 11)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs owners, modes and rlimits")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


@pytest.fixture
def start_afresh(folder, monkeypatch):
    """Checks a model as a new process would, and returns how many kernels that compiled."""
    compile_module, compiled = jit.compile_module, []

    def counted(*arguments):
        compiled.append(1)
        return compile_module(*arguments)

    def start():
        compiled.clear()
        monkeypatch.setattr(jit, "compiled", {})
        monkeypatch.setattr(linker, "loaded", {})
        linker._linker.cache_clear()
        predictor = oarlock.load(*handmade.convolution()).compile(threads=1)
        np.testing.assert_array_equal(predictor.run({"x": X})[0], handmade.convolved(X))
        return len(compiled)

    # The dispatcher is loaded once in a process. Let that happen here, into another folder.
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("OARLOCK_CACHE_DIR", str(folder.parent / "elsewhere"))
        start()
    monkeypatch.setattr(jit, "compile_module", counted)
    yield start
    linker._linker.cache_clear()


def entry_of(folder, key):
    return folder / cache._file_name("kernel", key)


def test_a_second_process_compiles_nothing(start_afresh, folder):
    assert start_afresh() == len(list(folder.iterdir())) > 0
    assert start_afresh() == 0


def test_another_image_size_or_batch_compiles_nothing():
    predictor = oarlock.load(Path(__file__).parents[3] / "examples" / "shapes").compile(threads=2)
    predictor.run({"x": np.zeros((1, 3, 32, 32), "float32")})
    kernels = len(jit.compiled)
    for batch, height, width in [(1, 33, 47), (5, 32, 32), (1, 8, 8), (2, 320, 200)]:
        predictor.run({"x": np.zeros((batch, 3, height, width), "float32")})
        assert len(jit.compiled) == kernels, (batch, height, width)


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda data: data[:-100], lambda data: b""])
def test_a_damaged_entry_is_replaced(start_afresh, folder, damage):
    kernels = start_afresh()
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert start_afresh() == kernels
    assert start_afresh() == 0


def test_an_entry_under_another_name_is_not_used(folder):
    cache.write("kernel", "relu", [b"code"])
    entry_of(folder, "relu").rename(entry_of(folder, "tanh"))
    assert cache.read("kernel", "tanh") is None


def test_another_processor_compiles_its_own(start_afresh, monkeypatch):
    kernels = start_afresh()
    here = engine.current_target()
    other = here._replace(isa=here.isa._replace(cpu="generic" if here.isa.cpu != "generic" else ""))
    monkeypatch.setattr(engine, "current_target", lambda: other)
    assert start_afresh() >= kernels


@pytest.mark.skipif(not engine.current_target().isa.is_x86, reason="about x86's first vectors")
def test_a_kernel_may_call_the_c_library(monkeypatch):
    here = engine.current_target()
    oldest = here._replace(isa=instruction_set(here.isa.triple, "x86-64", {}))
    monkeypatch.setattr(engine, "current_target", lambda: oldest)
    agree(lambda g, x: g.apply("floor", g.apply("exp", x)), [noise(5, 9)])


def test_another_release_compiles_its_own(start_afresh, monkeypatch):
    kernels = start_afresh()
    monkeypatch.setattr(jit, "_generator_digest", lambda: "another release")
    assert start_afresh() == kernels


def test_a_release_is_told_by_its_generators_and_its_llvm(tmp_path, monkeypatch):
    generator, digest = tmp_path / "kernels/gemm/vector.py", jit._generator_digest.__wrapped__
    generator.parent.mkdir(parents=True)
    monkeypatch.setattr(jit, "_ENGINE", tmp_path)
    digests = set()
    for source, llvmlite in [("old", "1"), ("new", "1"), ("new", "2")]:
        generator.write_text(source)
        monkeypatch.setattr(jit.llvmlite, "__version__", llvmlite)
        digests.add(digest())
    assert len(digests) == 3


def test_a_folder_that_cannot_be_made(start_afresh, folder):
    folder.write_text("a file is in the way")
    assert start_afresh() == start_afresh() > 0


def test_a_read_only_disk(start_afresh, folder, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    kernels = start_afresh()
    next(folder.iterdir()).unlink()
    monkeypatch.setattr(tempfile, "mkstemp", refuse)  # Modes do not stop root.
    assert start_afresh() == 1
    assert len(list(folder.iterdir())) == kernels - 1


@posix_only
def test_a_disk_that_fills_midway_keeps_no_partial_entry(start_afresh, folder):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        kernels = start_afresh()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert kernels > 0
    assert list(folder.iterdir()) == []


def test_processes_that_race_leave_a_whole_cache(folder):
    command = [sys.executable, "-m", "model.scenarios", "race_for_the_kernel_cache"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen(command, **pipes) as a, subprocess.Popen(command, **pipes) as b:
        assert a.stdout.readline().strip() == b.stdout.readline().strip() == b"ready"
        a.stdin.close()
        b.stdin.close()
        assert (a.wait(120), b.wait(120)) == (0, 0)
    entries = [entry.read_bytes() for entry in folder.iterdir()]
    assert entries and all(entry[:16] == cache.checksum([entry[16:]]) for entry in entries)


@posix_only
def test_the_cache_is_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        cache.write("kernel", "relu", [b"code"])
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


@posix_only
@pytest.mark.parametrize(
    "expose",
    [
        lambda folder, patch: folder.chmod(0o777),
        lambda folder, patch: entry_of(folder, "relu").chmod(0o660),
        lambda folder, patch: patch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1),
    ],
    ids=["open folder", "open entry", "another owner"],
)
def test_code_that_others_could_have_written_is_not_used(folder, monkeypatch, expose):
    cache.write("kernel", "relu", [b"code"])
    assert cache.read("kernel", "relu") == b"code"
    expose(folder, monkeypatch)
    assert cache.read("kernel", "relu") is None


def test_the_oldest_entries_go_when_the_cache_is_full(folder, monkeypatch):
    for age in range(1, 6):
        cache.write("kernel", f"aged{age}", [bytes(1000)])
        os.utime(entry_of(folder, f"aged{age}"), (0, 1_000_000 - age))
    assert cache.read("kernel", "aged4")  # Using one makes it new.
    monkeypatch.setenv(oarlock.limits.CACHE_BYTES.variable, "3500")
    cache.write("kernel", "new", [bytes(1000)])
    assert set(folder.iterdir()) == {entry_of(folder, key) for key in ("aged1", "aged4", "new")}


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the levels are x86's")
def test_a_baseline_is_the_same_target_on_every_processor(monkeypatch):
    def target_on(cpu, features, second_cache, baseline):
        monkeypatch.setattr(host.llvm, "get_host_cpu_name", lambda: cpu)
        monkeypatch.setattr(
            host.llvm, "get_host_cpu_features", lambda: dict.fromkeys(features, True)
        )
        monkeypatch.setattr(host, "own_caches", lambda: Caches(48 << 10, second_cache))
        return host._target.__wrapped__("", "", baseline)

    zen = "znver3", host.BASELINES["x86-64-v3"], 512 << 10
    xeon = "sapphirerapids", (*host.BASELINES["x86-64-v4"], "amx-int8"), 2 << 20
    assert target_on(*zen, "") != target_on(*xeon, "")
    assert target_on(*zen, "x86-64-v3") == target_on(*xeon, "x86-64-v3")
    assert target_on(*xeon, "x86-64-v3").lanes == 8
    with pytest.raises(InputError, match="lacks avx512f"):
        target_on(*zen, "x86-64-v4")


def test_a_thread_that_outlives_the_main_one_can_compile(tmp_path):
    script = f"""
import threading, numpy, oarlock
predictor = oarlock.load({str(SHAPES)!r}).compile(threads=2)
def late():
    threading.main_thread().join()
    print(predictor.run({{"x": numpy.zeros((1, 3, 16, 16), "float32")}})[0].shape[0])
threading.Thread(target=late).start()
"""
    variables = os.environ | {"OARLOCK_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True
    )
    assert done.stdout.strip() == "1", done.stderr
