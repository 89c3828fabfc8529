"""What `--resume` accepts."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock.pipeline.outputs.result_files.base import ResultFile
from pipeline import toys
from pipeline.toys import BLUE, RED

REFERENCE = ["--engine", "reference"]
RESUME = ["-o", "out.jsonl", "--resume", *REFERENCE]


def records():
    return [json.loads(line) for line in Path("out.jsonl").read_text("utf-8").splitlines()]


def scaler(folder, factor, yml=None):
    ops = [toys.scale("x", "y", factor)]
    return toys.save_model(Path(folder), {"x": toys.IMAGE}, ops, {"y": toys.IMAGE}, yml)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ([], ["--draw", "drawn"], "it has no drawings"),
        (["--draw", "drawn"], ["--draw", "other"], "which is not in --draw other"),
        ([], ["--masks", "other"], "which is not in --masks other"),
        ([], ["--engine", "native"], "engine was reference and is native"),
        ([], ["--size", "2,3"], "size was not set and is 2,3"),
        (["--mean", "0.1"], ["--mean", "0.2"], "mean was 0.1 and is 0.2"),
        (["--std", "0.5"], [], "std was 0.5 and is not set"),
        (["--bgr"], ["--rgb"], "bgr was True and is False"),
        ([], ["--raw"], "raw was not set"),
        (["--labels", "abc.txt"], ["--labels", "acb.txt"], "labels was"),
    ],
)
def test_other_options_are_refused_and_named(oarlock, segmenter, before, after, message):
    Path("abc.txt").write_text("a\nb\nc\n")
    Path("acb.txt").write_text("a\nc\nb\n")
    toys.image("in/a.png")
    oarlock("run", segmenter, "in", *RESUME, *before)
    toys.image("in/b.png")
    assert message in oarlock("run", segmenter, "in", *RESUME, *after, status=1).err
    assert len(records()) == 1
    oarlock("run", segmenter, "in", *RESUME, *before, "--threads", 1)
    assert len(records()) == 2


@pytest.mark.parametrize("output", ["out.jsonl", "out.npz"])
def test_a_model_that_differs_in_one_attribute_is_refused(oarlock, output):
    options = [toys.image("a.png"), "--size", 1, "-o", output, "--resume", *REFERENCE]
    oarlock("run", scaler("twice", 2.0), *options)
    assert "model was" in oarlock("run", scaler("thrice", 3.0), *options, status=1).err


def test_a_recognizer_that_differs_in_one_attribute_is_refused(oarlock):
    pytest.importorskip("cv2")
    Path("keys.txt").write_text("a\nb\n")
    page = toys.image("a.png", (32, 32), toys.WHITE)
    command = ["run", toys.ink_detector(Path("det")), page, "--labels", "keys.txt", *RESUME]
    oarlock(*command, "--then", scaler("twice", 2.0))
    assert "then was" in oarlock(*command, "--then", scaler("thrice", 3.0), status=1).err


def test_a_model_is_known_by_what_its_files_say(oarlock):
    oarlock("run", toys.SHAPES, toys.image("in/a.png"), *RESUME)
    shutil.copytree(toys.SHAPES, "moved")
    os.rename("moved/inference.pdiparams", "weights")
    yml = Path("moved/inference.yml")
    text = yml.read_text("utf-8")
    yml.write_text(f"# saved again\n{text}", "utf-8-sig", newline="\r\n")
    command = ["run", "moved", "in", "--params", "weights", *RESUME]
    toys.image("in/b.png")
    oarlock(*command)
    assert len(records()) == 2
    yml.write_text(text.replace("red", "pink"), "utf-8")
    assert "model was" in oarlock(*command, status=1).err
    yml.write_text(text, "utf-8")
    Path("weights").write_bytes(Path("weights").read_bytes()[:-4] + bytes(4))
    assert "model was" in oarlock(*command, status=1).err


def test_arrays_are_named_by_input_once_there_are_several(oarlock):
    model = scaler("m", 1.0)
    options = ["--size", 1, "-o", "out.npz", "--resume", *REFERENCE]
    oarlock("run", model, toys.image("a.png", color=RED), *options)
    oarlock("run", model, "a.png", toys.image("b.png", color=BLUE), *options)
    with np.load("out.npz") as saved:
        got = {key: saved[key].ravel().tolist() for key in saved}
    assert got == {"a.png/y": [1, 0, 0], "b.png/y": [0, 0, 1]}


def test_blank_lines_in_a_saved_file_do_not_matter(oarlock, segmenter):
    oarlock("run", segmenter, toys.image("in/a.png"), *RESUME)
    Path("out.jsonl").write_bytes(Path("out.jsonl").read_bytes() + b"\r\n")
    toys.image("in/b.png")
    assert "2 of 2" in oarlock("run", segmenter, "in", *RESUME).err
    assert Path("out.jsonl").read_text("utf-8").count('"input"') == 2


def red_levels(name):
    """The first level of each saved result."""
    if name == "out.jsonl":
        return sorted(
            (Path(r["input"]).name, round(255 * np.max(r["outputs"]["y"]))) for r in records()
        )
    with np.load(name) as saved:
        return sorted((Path(key).parent.name, round(255 * saved[key].max())) for key in saved)


@pytest.mark.parametrize("name", ["out.jsonl", "out.npz"])
def test_an_input_that_has_changed_is_run_again(oarlock, name):
    command = ["run", toys.echo(Path("m")), "in", "--size", 1, "-o", name, "--resume", *REFERENCE]
    for letter, level in zip("abc", (10, 20, 30)):
        toys.image(f"in/{letter}.bmp", color=(level, 0, 0))
    oarlock(*command)
    before = os.stat("in/a.bmp")
    toys.image("in/a.bmp", color=(40, 0, 0))
    os.utime("in/a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.remove("in/c.bmp")
    oarlock(*command)
    assert red_levels(name) == [("a.bmp", 40), ("b.bmp", 20), ("c.bmp", 30)]
    Path("in/b.bmp").write_text("no longer an image")
    oarlock(*command, status=1)
    assert red_levels(name) == [("a.bmp", 40), ("c.bmp", 30)]


def test_the_mask_of_a_changed_input_is_replaced(oarlock, segmenter):
    for color in (RED, BLUE):
        oarlock("run", segmenter, toys.image("a.png", color=color), *RESUME)
    (record,) = records()
    assert (
        os.listdir("oarlock-masks") == ["a.png"]
        and Image.open(record["mask"]).getpixel((0, 0)) == 2
    )


@pytest.mark.parametrize(("first", "second"), [("out.jsonl", "./out.jsonl"), ("a.npz", "a.npz")])
def test_a_second_job_may_not_write_the_same_file(oarlock, child, monkeypatch, first, second):
    command = ["run", toys.echo(Path("m")), toys.image("a.png"), "--size", 1, *REFERENCE, "-o"]
    outcomes, write = [], ResultFile.write

    def meanwhile(self, result):
        write(self, result)
        outcomes.append(child(*command, second))

    monkeypatch.setattr(ResultFile, "write", meanwhile)
    oarlock(*command, first)
    assert outcomes[0].status == 1 and "another job is writing" in outcomes[0].err
    assert sorted(os.listdir()) == sorted(["a.png", "m", first])
