"""Calibrating a recognizer: pages are refused, unless a detector cuts them into lines."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw, ImageFont

from frontends.onnx import models
from pipeline import pages, toys

pytest.importorskip("cv2")
WORDS = ["".join(letters) for letters in itertools.product("rgb", repeat=3)]


@pytest.fixture
def recognizer(oarlock):
    """Reads 8 columns at a step: as blue, green or red if only that is lit, and else as blank."""
    weight = np.zeros((8, 3, 48, 8), "float32")
    weight[0, :, 20:28] = 1 / 3
    weight[[1, 2, 3], [0, 1, 2], 20:28] = 1
    graph = """(float[n, 3, 48, w] x) => (float[n, t, 8] y) {
        scores = Conv<strides = [1, 8]>(x, weight, bias)
        row = Squeeze(scores, axis)
        steps = Transpose<perm = [0, 2, 1]>(row)
        y = Softmax(steps)
    }"""
    bias = np.float32([8, 0, 0, 0, -20, -20, -20, -20])
    onnx.save(models.parse(graph, weight=weight / 4, bias=bias, axis=np.int64([2])), "rec.onnx")
    return "rec.onnx"


@pytest.fixture
def detector(oarlock):
    return toys.ink_detector(Path("det"))


def save_pages(count, size=(480, 640)):
    """Each has three lines, all different."""
    Path("pages").mkdir()
    for n in range(count):
        pages.drawn(pages.stacked(*WORDS[3 * n : 3 * n + 3]), size).save(f"pages/{n}.png")
    return "pages"


def save_lines(folder):
    Path(folder).mkdir(exist_ok=True)
    for word in WORDS:
        pages.drawn([(word, 4, 2)], (128, 24)).save(f"{folder}/{word}.png")
    return folder


def printed(rows, size, font_size):
    image = Image.new("RGB", size, "white")
    text = "\n".join(["Seventeen bags of rope, 38.50 each " * 3] * rows)
    ImageDraw.Draw(image).text((4, 2), text, "black", ImageFont.load_default(font_size))
    return image


@pytest.mark.parametrize("flags", [[], ["--all-layers"]])
def test_pages_are_refused(oarlock, recognizer, flags):
    pytest.importorskip("pypdfium2")
    printed(9, (900, 220), 18).save("paragraph.png")
    for given in (save_pages(4), pages.save_pdf("a.pdf", "rg", "gb"), "paragraph.png"):
        command = "quantize", recognizer, given, "--task", "text", "-o", "small.onnx", *flags
        err = oarlock(*command, status=1).err
        assert "the samples are pages" in err and "--detector MODEL" in err
    assert not Path("small.onnx").exists()


def test_a_page_among_lines_is_left_out_but_a_large_line_is_not(oarlock, recognizer):
    printed(30, (900, 700), 18).save(f"{save_lines('lines')}/page.png")
    printed(1, (3000, 500), 400).save("lines/large.png")
    outcome = oarlock("quantize", recognizer, "lines", "--task", "text", "-o", "small.onnx")
    assert re.search(
        r"1 of 29 samples were left out, such as \S*page.png: it is a page", outcome.err
    )


def test_samples_in_which_nothing_is_read_are_refused(oarlock, recognizer):
    """As arrays, pages have been shrunk already."""
    for n in range(8):
        np.save(
            f"{n}.npy", np.random.default_rng(n).random((1, 1, 48, 320), "float32").repeat(3, 1)
        )
    for flags in ([], ["--task", "text"]):
        err = oarlock("quantize", recognizer, "*.npy", "-o", "small.onnx", *flags, status=1).err
        assert "reads text in 0 of the 2 test samples" in err


def test_a_detector_that_finds_no_text_is_refused(oarlock):
    graph = """(float[n, 3, h, w] x) => (float[n, 1, h, w] y) {
        features = Conv<pads = [2, 2, 2, 2]>(x, weight, bias)
        strongest = ReduceMax<axes = [1]>(features)
        y = Sigmoid(strongest)
    }"""
    weights = {"weight": models.noise(8, 3, 5, 5) / 100, "bias": np.full(8, -5, "float32")}
    onnx.save(models.parse(graph, **weights), "det.onnx")
    command = "quantize", "det.onnx", save_pages(4, (192, 192)), "--task", "text-boxes"
    assert "finds no text in any" in oarlock(*command, "-o", "small.onnx", status=1).err


def test_a_detector_cuts_lines_from_images_and_documents(oarlock, recognizer, detector):
    pytest.importorskip("pypdfium2")
    save_pages(4)
    pages.save_pdf("pages/a.pdf", *WORDS[12:14])
    pages.save_tiff("pages/b.tiff", *(pages.drawn(pages.stacked(word)) for word in WORDS[14:16]))
    pages.drawn([]).save("pages/empty.png")
    command = "quantize", recognizer, "pages", "--detector", detector, "-o", "small.onnx", "--json"
    report = json.loads(oarlock(*command).out)
    assert (report["task"], report["given_samples"]) == ("text", 4 * 3 + 2 + 2)
    assert re.match(r"1 of 9 pages .*empty.png: the detector finds no text", report["warnings"][0])
    Path("keys.txt").write_text("b\ng\nr\n4\n5\n6\n7\n")
    pages.drawn(pages.stacked("brg", "gbgr")).save("new.png")
    reading = "run", detector, "new.png", "--then", "small.onnx", "--labels", "keys.txt", "--json"
    assert [line["text"] for line in oarlock(*reading).records[0]["lines"]] == ["brg", "gbgr"]


def test_misuses_of_the_detector_are_named(oarlock, recognizer, detector):
    save_pages(2)
    np.save("x.npy", np.zeros((1, 3, 48, 320), "float32"))
    before = (detector / "inference.pdmodel").read_bytes()
    for arguments, message in [
        ((recognizer, "x.npy", "--detector", detector, "-o", "a.onnx"), "takes no arrays"),
        ((recognizer, "pages", "--detector", recognizer, "-o", "a.onnx"), "--detector: a text"),
        ((recognizer, "pages", "--detector", "nowhere", "-o", "a.onnx"), "--detector: no model"),
        ((toys.SHAPES, "pages", "--detector", detector, "-o", detector), "is an input"),
        (
            (detector, "pages", "--detector", detector, "--task", "text-boxes", "-o", "a"),
            "not one for text-boxes",
        ),
    ]:
        assert message in oarlock("quantize", *arguments, status=1).err
    assert (detector / "inference.pdmodel").read_bytes() == before
