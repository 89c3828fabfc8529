"""One input's fault is its own, and the machine's is told in one line."""

import errno
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from oarlock.cli import _results
from oarlock.errors import ModelError, UnsupportedError
from oarlock.pipeline.runners import job
from pipeline import toys

REFERENCE = ["--engine", "reference"]
C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
FULL = os.strerror(errno.ENOSPC)
needs_dev_full = pytest.mark.skipif(
    os.name == "nt" or not os.path.exists("/dev/full"), reason="needs /dev/full"
)


@pytest.fixture
def three(oarlock):
    """The second image is the only one that is one pixel wide."""
    return [toys.image(f"{i}.png", (width, 2)) for i, width in enumerate([2, 1, 3])]


def inputs_of(outcome):
    return [record["input"] for record in outcome.records]


@pytest.mark.parametrize("spread", [False, True])
def test_whatever_an_input_raises_the_rest_go_on(oarlock, segmenter, monkeypatch, request, spread):
    faults = {
        "TypeError: odd": TypeError("odd"),
        "out of memory": MemoryError(),
        "OSError: odd": OSError("odd"),
        "no such class": ModelError("no such class"),
        "not for this shape": UnsupportedError("not for this shape"),
    }
    decode = job.decode_image

    def decode_or_raise(data, most_pixels):
        if data.isdigit():
            raise [*faults.values()][int(data)]
        return decode(data, most_pixels)

    monkeypatch.setattr(job, "decode_image", decode_or_raise)
    for i in range(len(faults)):
        Path(f"{i}.png").write_text(str(i))
    toys.image("last.png")
    where = ["--scheduler", request.getfixturevalue("cluster").scheduler_address] if spread else []
    outcome = oarlock("run", segmenter, "*.png", "--json", *REFERENCE, *where, status=1)
    assert inputs_of(outcome) == ["last.png"]
    assert all(f"error: {i}.png: {text}\n" in outcome.err for i, text in enumerate(faults))


def test_an_input_that_kills_its_workers_is_the_only_one_lost(oarlock, segmenter, three):
    distributed = pytest.importorskip("distributed")

    def die_on_narrow_images():
        import os

        from oarlock.pipeline.runners import job

        paint = job.mask_image
        job.mask_image = lambda mask: os._exit(1) if mask.shape[1] == 1 else paint(mask)

    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
    ) as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            client.register_worker_callbacks(die_on_narrow_images)
        options = ["--json", "--scheduler", cluster.scheduler_address, *REFERENCE]
        outcome = oarlock("run", segmenter, *three, *options, status=1)
    assert inputs_of(outcome) == ["0.png", "2.png"]
    assert "error: 1.png: each worker that ran it died" in outcome.err


def test_a_result_that_cannot_be_printed_is_one_failure(oarlock, segmenter, three, monkeypatch):
    as_json = _results.as_json

    def too_large(result, **options):
        if result.sample.label == "1.png":
            raise MemoryError
        return as_json(result, **options)

    monkeypatch.setattr(_results, "as_json", too_large)
    outcome = oarlock("run", segmenter, *three, "--json", *REFERENCE, status=1)
    assert (inputs_of(outcome), outcome.err) == (
        ["0.png", "2.png"],
        "error: 1.png: out of memory\n",
    )


def test_a_mask_whose_name_is_taken_is_one_failure(oarlock, segmenter, three):
    Path("masks/1.png").mkdir(parents=True)
    outcome = oarlock("run", segmenter, *three, "--masks", "masks", "--json", *REFERENCE, status=1)
    assert inputs_of(outcome) == ["0.png", "2.png"]
    assert outcome.err.startswith("error: 1.png: cannot write masks")


def test_a_folder_that_cannot_be_listed_is_one_failure(oarlock, segmenter, monkeypatch):
    toys.image("in/locked/a.png")
    toys.image("in/open/b.png")
    scandir = os.scandir

    def deny(path):  # as the system would, for anyone but an administrator
        if os.path.basename(path) == "locked":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as denying:
        denying.setattr(os, "scandir", deny)
        outcome = oarlock("run", segmenter, "in", "--json", *REFERENCE, status=1)
    assert inputs_of(outcome) == [os.path.join("in", "open", "b.png")]
    assert outcome.err.startswith(f"error: {os.path.join('in', 'locked')}: cannot read")


@needs_dev_full
@pytest.mark.parametrize(
    ("options", "full"),
    [
        (["-o", "out.jsonl"], "out.jsonl"),
        (["-o", "out.npz"], "out.npz.unfinished"),
        (["--draw", "drawn"], "drawn/0.png"),
        ([], "oarlock-masks/0.png"),
    ],
)
def test_a_full_disk_is_named(oarlock, segmenter, three, options, full):
    Path(full).parent.mkdir(exist_ok=True)
    os.symlink("/dev/full", full)
    outcome = oarlock("run", segmenter, *three, *options, *REFERENCE, status=1)
    assert outcome.err == f"error: {full}: {FULL}\n"


@needs_dev_full
def test_arrays_survive_a_disk_that_fills_at_the_end(oarlock, segmenter, three):
    os.symlink("/dev/full", ".out.npz.new")
    command = ["run", segmenter, *three, "-o", "out.npz", "--resume", *REFERENCE]
    assert oarlock(*command, status=1).err == f"error: out.npz: {FULL}\n"
    assert not os.path.lexists(".out.npz.new")
    oarlock(*command)
    with np.load("out.npz") as saved:
        assert [saved[key].shape[3] for key in saved] == [2, 1, 3]


@pytest.mark.parametrize("output", ["out.jsonl", "out.npz"])
def test_a_job_goes_on_once_there_is_room(child, oarlock, segmenter, three, output):
    resource = pytest.importorskip("resource", reason="needs a limit on the size of files")

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))

    command = ["run", segmenter, *three, "-o", output, "--raw", "--resume", *REFERENCE]
    stopped = child(*command, preexec_fn=limit_files, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert stopped.status == 1
    assert stopped.err.startswith(f"error: {output}")
    assert stopped.err.count("\n") == 1
    oarlock(*command)
    resumed = Path(output).read_bytes()
    oarlock(*(word for word in command if word != "--resume"))
    assert resumed == Path(output).read_bytes()


@needs_dev_full
@pytest.mark.parametrize(
    "command",
    [
        ["--version"],
        ["run", "--help"],
        ["run", toys.SHAPES, toys.SHAPES / "sample.png", *REFERENCE],
        ["run", toys.SHAPES, toys.SHAPES / "sample.png", "--json", *REFERENCE],
        ["inspect", toys.SHAPES],
        ["ops", "--json"],
    ],
)
def test_a_full_standard_output_is_named(child, command):
    with open("/dev/full", "w") as full:
        outcome = child(*command, stdout=full, env={"PYTHONUNBUFFERED": ""})
    assert (outcome.status, outcome.err) == (1, f"error: standard output: {FULL}\n")


def test_a_reader_that_has_left_gets_no_traceback(child):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        outcome = child("--version", stdout=pipe, env={"PYTHONUNBUFFERED": ""})
    assert outcome.status == 1
    assert "Error" not in outcome.err


def test_chinese_paths_are_text_under_a_c_locale(child, oarlock, segmenter, monkeypatch):
    os.mkdir("工作")
    monkeypatch.chdir("工作")
    options = ["-o", "结果/文.jsonl", "--masks", "掩码", "--draw", "画", "--resume", *REFERENCE]
    toys.image("图/猫.png")
    first = child("run", segmenter, "图", *options, env=C_LOCALE)
    assert (first.status, "\\udc" in first.err) == (0, False)
    toys.image("图/狗.png")
    assert child("run", segmenter, Path("图").resolve(), *options, env=C_LOCALE).status == 0
    toys.image("图/鱼.png")
    oarlock("run", segmenter, "图", *options)
    saved = [json.loads(line) for line in Path("结果/文.jsonl").read_text("utf-8").splitlines()]
    for kind, folder in (("mask", "掩码"), ("drawing", "画")):
        paths = [Path(record[kind]) for record in saved]
        assert paths == [Path(folder, f"{name}.png") for name in "猫狗鱼"]
        assert all(path.is_file() for path in paths)
