"""`fast=True`: how far a line is squeezed, what is doubtful in it, and how that is repaired."""

import pickle

import numpy as np
import pytest

from oarlock import OarlockError, Pipeline
from oarlock.pipeline.postprocessing.text import BestPath, Text
from oarlock.pipeline.tasks.ocr.drafts import doubtful_steps, revised, squeezed_width
from oarlock.pipeline.tasks.ocr.lines import DetectedLine
from oarlock.pipeline.tasks.ocr.windows import STRIDE, PlacedPath
from oarlock.pipeline.tasks.stages import Predictors
from pipeline import pages

pytest.importorskip("cv2")

LABELS = "abcdefghijklmnopqrstuvwxyz0123456789"
TEXT = Text(tuple(LABELS))
HEIGHT = 48


def strokes(width, pitch, height=HEIGHT):
    line = np.full((height, width, 3), 255, np.uint8)
    line[:, np.arange(width) % pitch == 2] = 0
    return line


@pytest.mark.parametrize(
    ("width", "pitch", "height", "wanted"),
    [
        (960, 12, 48, 800),  # 80 strokes, each given 10 pixels
        (960, 8, 48, 960),  # as dense as Chinese
        (960, 40, 48, 624),  # never under 0.65
        (180, 40, 48, 180),  # too short to measure
        (960, 40, 12, 960),  # too blurred
    ],
)
def test_a_line_is_squeezed_by_the_density_of_its_strokes(width, pitch, height, wanted):
    assert squeezed_width(strokes(width, pitch, height), width, HEIGHT) == wanted


def path_of(steps, unsure=0.5, left=0):
    """One step for each character: "." is a blank, and "?" and capitals are unsure."""
    classes = np.array([LABELS.find(step.lower()) + 1 for step in steps])
    scores = np.array([unsure if step == "?" or step.isupper() else 0.99 for step in steps])
    places = left + (np.arange(len(steps)) + 0.5) * STRIDE
    path = BestPath(classes, scores, np.zeros(len(steps)))
    return PlacedPath(path, places, left, left + len(steps) * STRIDE)


@pytest.mark.parametrize(
    ("steps", "is_squeezed", "wanted"),
    [
        ("a.b.c", True, []),
        ("a.B.c", True, [2]),
        ("a.Bb.c", True, []),  # A character's best step counts.
        ("a?b.c", True, [1]),
        ("..?..", True, [2]),
        ("a.123.b", True, [2, 3, 4]),  # Was it 1223?
        ("a.123.b", False, []),
        ("1.2.3.b", True, []),
    ],
)
def test_what_is_doubtful(steps, is_squeezed, wanted):
    assert doubtful_steps(path_of(steps).path, TEXT, is_squeezed).tolist() == wanted


def test_a_hint_of_a_space_in_a_squeezed_number_is_doubtful():
    path = path_of("1.2.3.4").path
    path.spaces[3] = 0.05
    assert doubtful_steps(path, TEXT, is_squeezed=True).tolist() == [0, 2, 4, 6]


def revise(draft, truth, unsure=0.5):
    """The text after the doubts were read again in `truth`, and the share that was."""
    widths = []

    def reread(left, right):
        widths.append(right - left)
        return path_of(truth[left // STRIDE : -(-right // STRIDE)], unsure, left)

    first = path_of(draft)
    result = revised(first, doubtful_steps(first.path, TEXT, False), reread, HEIGHT, 3200)
    text = result and "".join(TEXT.spell(result.path.classes[result.path.starts]))
    return text, sum(widths) / first.right


TRUTH = "..".join("abcdefghijkllmnopqrstuvwxyz")


@pytest.mark.parametrize(
    "faults",
    [
        {"m": "X"},
        {"l..l": "l..?"},
        {"m..n": "m.Xn"},
        {"a": "X"},
        {"z": "?"},
        {"b": "X", "y": "X"},
        {"m": "X", "p": "?"},
    ],
    ids=str,
)
def test_only_the_doubtful_parts_are_read_again(faults):
    draft = TRUTH
    for right, wrong in faults.items():
        draft = draft.replace(right, wrong)
    text, share = revise(draft, TRUTH)
    assert text == TRUTH.replace(".", "")
    assert share < 0.55


def test_a_second_reading_that_is_less_sure_is_ignored():
    text, _ = revise(TRUTH.replace("q", "Q"), TRUTH.replace("q", "X"), unsure=0.3)
    assert text == TRUTH.replace(".", "")


def test_the_whole_line_is_left_to_be_read_if_the_landmarks_differ_or_most_is_doubtful():
    assert revise(TRUTH.replace("q", "Q"), TRUTH.replace("o", "0"))[0] is None
    assert revise(TRUTH.upper(), TRUTH) == (None, 0)


def test_a_page_is_read_in_int8_and_a_pickle_keeps_that(tmp_path, monkeypatch):
    precisions, run = [], Predictors.run

    def noting(self, stage, inputs):
        precisions.append(stage.precision)
        return run(self, stage, inputs)

    monkeypatch.setattr(Predictors, "run", noting)
    fast = Pipeline(*pages.reader(tmp_path), fast=True, words=True)
    page = pages.drawn(pages.stacked("rgbrgbr", "gb"))
    record = pickle.loads(pickle.dumps(fast))(page)
    assert record["text"] == "rgbrgbr\ngb"
    assert precisions.count("int8") == 3
    # A word's place is on the page, however its line was squeezed.
    (word,) = record["lines"][0]["words"]
    assert abs(word["corners"][1][0] - 300) <= STRIDE


@pytest.mark.parametrize(
    ("options", "message"),
    [({"keep_size": True}, "omit `keep_size=True`"), ({"engine": "reference"}, "native engine")],
)
def test_what_it_cannot_go_with_is_refused(tmp_path, options, message):
    with pytest.raises(OarlockError, match=message):
        Pipeline(*pages.reader(tmp_path), fast=True, **options)


def test_it_is_refused_where_no_text_is_read(tmp_path):
    with pytest.raises(OarlockError, match="`fast=` is for OCR"):
        Pipeline(pages.reader(tmp_path)[0], fast=True)


def test_a_job_does_not_resume_in_the_other_mode(oarlock, tmp_path):
    detector, recognizer = pages.reader(tmp_path)
    pages.drawn(pages.stacked("rgb")).save("page.png")
    command = ["run", detector, "page.png", "--then", recognizer, "-o", "out.txt", "--resume"]
    oarlock(*command, "--fast")
    assert (tmp_path / "out.txt").read_text("utf-8").strip() == "rgb"
    assert "fast" in oarlock(*command, status=1).err


@pytest.mark.parametrize(
    ("left", "top", "height", "rows"),
    [
        (0, 30, 50, (27, 83)),
        (350, 30, 50, (30, 80)),  # short
        (0, 30, 12, (30, 42)),  # blurred
        (0, 2, 50, (2, 52)),  # at the page's edge
    ],
)
def test_a_long_line_is_cut_out_with_more_margin(left, top, height, rows):
    page = np.random.default_rng(0).integers(0, 256, (100, 500, 3), np.uint8)
    corners = [[left, top], [500, top], [500, top + height], [left, top + height]]
    pixels = DetectedLine({"corners": corners}).pixels(page, loosening=1.12)
    assert np.array_equal(pixels, page[slice(*rows), left:])
