"""Where masks and drawings go. A name is a path below a root that follows from the arguments."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from pipeline import toys
from pipeline.toys import BLUE, GREEN, RED

REFERENCE = ["--engine", "reference"]
RESUME = ["-o", "out.jsonl", "--resume", *REFERENCE]


def class_in(mask):
    with Image.open(mask) as image:
        return image.getpixel((0, 0))


def classes(folder):
    """Red, green and blue images give the classes 0, 1 and 2."""
    masks = Path(folder).rglob("*.png")
    return {mask.relative_to(folder).as_posix(): class_in(mask) for mask in masks}


def records(path="out.jsonl"):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["in"], "a/b/x.png"),
        (["in/a/"], "b/x.png"),
        (["in/a/b/../b"], "x.png"),
        (["in/a/b/x.png"], "x.png"),
        (["in/**/*.png"], "a/b/x.png"),
        (["in/a/*/x.png"], "b/x.png"),
        (["in/a/b/?.png"], "x.png"),
        (["i*"], "in/a/b/x.png"),
        (["in/a/b/x.png", "in/a"], "b/x.png"),
        (["in/a/b", "in/*/b/*.png"], "a/b/x.png"),
    ],
)
def test_the_root_follows_from_the_arguments(oarlock, segmenter, arguments, name):
    toys.image("in/a/b/x.png", color=GREEN)
    oarlock("run", segmenter, *arguments, "--masks", "out", "--draw", "drawn", *REFERENCE)
    assert classes("out") == {name: 1}
    assert Path("drawn", name).is_file()
    oarlock("run", segmenter, *map(os.path.abspath, arguments), "--masks", "whole", *REFERENCE)
    assert classes("whole") == {name: 1}


def test_only_a_png_file_keeps_its_name(oarlock, segmenter):
    sources = [toys.image(f"[in]/{name}") for name in ("a.bmp", "a.png", "b.jpg.png")]
    oarlock("run", segmenter, *sources, "--masks", "out", *REFERENCE)
    assert sorted(classes("out")) == ["a.bmp.png", "a.png", "b.jpg.png"]


@pytest.mark.parametrize(
    ("first", "added", "before", "after", "names"),
    [
        ("in/a/x.png", "in/x.png", ["in"], ["in"], ["a/x.png", "x.png"]),
        ("in/a/x.png", "in/x.png", ["in/**/*.png"], ["in/**/*.png"], ["a/x.png", "x.png"]),
        ("a/x.png", "x.png", ["."], ["."], ["a/x.png", "x.png"]),
        ("a/x.png", "a/b/x.png", ["a"], ["."], ["x.png", "b/x.png"]),
        ("a/x.png", "b/x.png", ["a"], ["a", "b"], ["x.png", "_outside/x.*.png"]),
        ("x.png", "../x.png", ["x.png"], ["../x.png", "x.png"], ["x.png", "_outside/x.*.png"]),
        ("in/x.bmp", "in/x.bmp.png", ["in"], ["in"], ["x.bmp.png", "x.bmp.*.png"]),
    ],
)
def test_a_resumed_job_keeps_its_root_and_its_images(
    oarlock, segmenter, monkeypatch, first, added, before, after, names
):
    os.mkdir("work")
    monkeypatch.chdir("work")
    options = ["--draw", "drawn", "--masks", "masks"]
    toys.image(first, color=GREEN)
    oarlock("run", segmenter, *before, *options, *RESUME)
    toys.image(added, color=BLUE)
    oarlock("run", segmenter, *after, *options, *RESUME)
    assert [class_in(record["mask"]) for record in records()] == [1, 2]
    for kind, folder in (("mask", "masks"), ("drawing", "drawn")):
        assert [[Path(r[kind])] for r in records()] == [[*Path(folder).glob(n)] for n in names]


def test_inputs_outside_the_root_keep_apart(oarlock, segmenter):
    sources = [toys.image(f"{i}/x.png", color=c) for i, c in enumerate([RED, GREEN, BLUE])]
    oarlock("run", segmenter, sources[0], *RESUME)
    oarlock("run", segmenter, *sources, *RESUME)
    assert [class_in(record["mask"]) for record in records()] == [0, 1, 2]


@pytest.mark.parametrize("saved", ["out.jsonl", "results/out.jsonl"])
def test_a_job_goes_on_from_another_folder(oarlock, segmenter, monkeypatch, saved):
    toys.image("in/x.png", color=RED)
    oarlock("run", segmenter, "in", "--masks", "out", "-o", saved, *REFERENCE)
    toys.image("in/in/x.png", color=GREEN)  # From `in`, it is spelt as the first one was.
    with monkeypatch.context() as moved:
        moved.chdir("in")
        options = ["--masks", "../out", "-o", f"../{saved}", "--resume", *REFERENCE]
        oarlock("run", segmenter, "..", *options)
    toys.image("in/y.png", color=BLUE)
    oarlock("run", segmenter, "in", "--masks", "out", "-o", saved, "--resume", *REFERENCE)
    assert classes("out") == {"x.png": 0, "in/x.png": 1, "y.png": 2}
    assert len(records(saved)) == 3


def test_a_copy_of_a_job_goes_on_and_so_does_a_moved_file(oarlock, segmenter, monkeypatch):
    toys.image("first/in/a/x.png", color=RED)
    monkeypatch.chdir("first")
    oarlock("run", segmenter, "in", *RESUME)
    shutil.copytree(".", "../second")
    monkeypatch.chdir("../second")
    toys.image("in/x.png", color=GREEN)
    oarlock("run", segmenter, "in", *RESUME)
    os.renames("out.jsonl", "kept/out.jsonl")
    toys.image("in/y.png", color=BLUE)
    oarlock("run", segmenter, "in", "-o", "kept/out.jsonl", "--resume", *REFERENCE)
    assert classes("oarlock-masks") == {"a/x.png": 0, "x.png": 1, "y.png": 2}
    assert len(records("kept/out.jsonl")) == 3


def test_a_job_may_go_on_without_drawing(oarlock, segmenter):
    oarlock("run", segmenter, toys.image("a.png"), "--draw", "drawn", *RESUME)
    oarlock("run", segmenter, "a.png", toys.image("b.png"), *RESUME)
    assert ["drawing" in record for record in records()] == [True, False]


def test_a_drawing_never_takes_the_place_of_a_mask(oarlock, segmenter):
    sources = toys.image("x.png"), toys.image("masks/x.png")
    options = ["--draw", "out", "--masks", "out/masks"]
    assert "overwrite" in oarlock("run", segmenter, *sources, *options, status=1).err
