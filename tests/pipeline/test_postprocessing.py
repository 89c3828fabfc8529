"""What outputs mean, for each task."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock.pipeline.postprocessing.objects import Objects
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.preprocessing.steps import Frame
from pipeline import toys
from pipeline.toys import BLUE, GREEN, RED, WHITE

SAMPLE = toys.SHAPES / "sample.png"
BLANK_FRAME = Frame(np.zeros((2, 2, 3)), (2, 2), (2, 2))


def test_the_example_is_classified_without_opencv(oarlock, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    (record,) = oarlock("run", toys.SHAPES, SAMPLE, "--json").records
    best, *others = record["classes"]
    assert (best["id"], best["label"], len(others)) == (2, "red triangle", 2)
    assert best["score"] > 0.9
    assert oarlock("run", toys.SHAPES, SAMPLE).out.splitlines()[1].endswith("  red triangle")


def test_options_stand_in_for_a_missing_file(oarlock):
    shutil.copytree(toys.SHAPES, "bare", ignore=shutil.ignore_patterns("*.yml"))
    Path("labels.txt").write_bytes("".join(f"类{i}\r\n" for i in range(12)).encode("utf-8-sig"))
    options = ["--size", 32, "--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"]
    assert oarlock("run", "bare", SAMPLE, *options).out.strip().endswith(" at 2")
    options += ["--labels", "labels.txt", "--threshold", 0.5, "--json"]
    (best,) = oarlock("run", "bare", SAMPLE, *options).records[0]["classes"]
    assert best["label"] == "类2"
    Path("labels.txt").write_text("one\ntwo\n")
    assert "12 classes, got 2 labels" in oarlock("run", "bare", SAMPLE, *options, status=1).err


def test_several_labels_can_pass_a_threshold_and_keep_their_spelling(oarlock, tmp_path):
    yml = """
PreProcess: {transform_ops: [ToCHWImage: null]}
PostProcess: {MultiLabelThreshOutput: {threshold: 15, label_list: [no, null, 010]}}"""
    ops = [toys.reduce("reduce_mean", "x", "y", [2, 3], False)]
    model = toys.save_model(tmp_path / "m", {"x": toys.IMAGE}, ops, {"y": [-1, 3]}, yml)
    (record,) = oarlock("run", model, toys.image("a.png", color=(20, 10, 30)), "--json").records
    assert [(c["label"], c["score"]) for c in record["classes"]] == [("010", 30), ("no", 20)]


def test_an_unknown_task_gives_arrays_and_says_so(oarlock, tmp_path):
    yml = "PreProcess: {transform_ops: [ToCHWImage: ]}\nPostProcess: {name: SARLabelDecode}"
    outcome = oarlock("run", toys.echo(tmp_path / "m", yml), toys.image("a.png", (1, 1)), "--json")
    assert outcome.records[0]["outputs"] == {"y": [[[[255]], [[0]], [[0]]]]}
    assert "SARLabelDecode is not supported" in outcome.err


@pytest.mark.parametrize(
    ("labels", "path", "text"),
    [
        ("ab", [1, 1, 0, 1, 2, 2, 3, 2, 0], "aab b"),
        ("abc", [3, 0, 0, 3], "cc"),
        ("ab", [0, 0], ""),
        ("12\u0628\u062a", [1, 2, 5, 4, 3], "\u0628\u062a 12"),
    ],
)
def test_ctc_merges_repeats_and_drops_blanks(labels, path, text):
    scores = np.eye(max(4, max(path) + 1), dtype=np.float32)[path][None] * 0.75
    assert Text(tuple(labels))([scores], BLANK_FRAME) == {"text": text, "score": 0.75 * bool(text)}


BEH, TEH, ALEF, BET = "\u0628", "\u062a", "\u05d0", "\u05d1"


@pytest.mark.parametrize(
    ("from_the_left", "text"),
    [
        (f"50% {TEH}{BEH}", f"{BEH}{TEH} 50%"),
        (f"$5 {BET}{ALEF}", f"{ALEF}{BET} $5"),
        (f"({TEH}{BEH}) {BEH}", f"{BEH} ({BEH}{TEH})"),
        (f"{BET} caf\u00e9 {ALEF}", f"{ALEF} caf\u00e9 {BET}"),
        (f"say {BET}{ALEF} twice", f"say {ALEF}{BET} twice"),
    ],
)
def test_right_to_left_text_follows_unicodes_algorithm(from_the_left, text):
    labels = tuple(sorted(set(from_the_left)))
    path = [index for c in from_the_left for index in (labels.index(c) + 1, 0)]
    scores = np.eye(len(labels) + 1, dtype=np.float32)[path][None]
    assert Text(labels)([scores], BLANK_FRAME)["text"] == text


DETECTION = """
draw_threshold: 0.4
Preprocess:
- {type: Resize, interp: 2, keep_ratio: %s, target_size: !!python/tuple [30, 50]}
- {type: NormalizeImage, is_scale: true, mean: [9, 9, 9], std: [2, 2, 2], norm_type: none}
- {type: Permute}
- {type: PadStride, stride: 32}
label_list: [cat, dog]
"""
ROWS = [
    [0, 0.5, 10, 20, 50, 35],
    [1, 0.75, -5, 2, 300, 9],
    [0, 0.3, 1, 1, 9, 9],
    [-1, 1, 0, 0, 9, 9],
]


@pytest.mark.parametrize(
    ("keep_ratio", "extent", "factor"),
    [("true", [20, 50], [0.5, 0.5]), ("false", [30, 50], [0.75, 0.5])],
)
def test_a_detector_is_told_how_the_image_was_scaled(arrays, tmp_path, keep_ratio, extent, factor):
    model = toys.fixed_detector(tmp_path / "m", ROWS, DETECTION % keep_ratio)
    got = arrays(model, toys.image("a.png", (100, 40)))
    assert (got["extent"].tolist(), got["factor"].tolist()) == ([extent], [factor])
    assert got["image"].shape == (1, 3, 32, 64)
    assert got["image"][0].sum(axis=(1, 2)).tolist() == [extent[0] * extent[1], 0, 0]


def test_boxes_are_filtered_clipped_ranked_and_drawn(oarlock, tmp_path):
    model = toys.fixed_detector(tmp_path / "m", ROWS, DETECTION % "true")
    photo = toys.image("a.png", (100, 40), WHITE)
    (record,) = oarlock("run", model, photo, "--json", "--draw", "drawn").records
    assert record["objects"] == [
        {"id": 1, "label": "dog", "score": 0.75, "box": [0, 2, 100, 9]},
        {"id": 0, "label": "cat", "score": 0.5, "box": [10, 20, 50, 35]},
    ]
    with Image.open(record["drawing"]) as drawn:
        assert drawn.getpixel((30, 35)) != WHITE == drawn.getpixel((30, 37))
    assert "nothing found" in oarlock("run", model, photo, "--threshold", 0.8).out
    assert "would overwrite inputs" in oarlock("run", model, photo, "--draw", ".", status=1).err


def test_instance_masks_are_numbered_by_score():
    rows = np.array([[0, 0.6, 0, 0, 2, 2], [0, 0.1, 0, 0, 2, 2], [0, 0.9, 0, 0, 2, 1]], np.float32)
    masks = np.array([[[1, 0], [1, 0]], [[1, 1], [1, 1]], [[1, 1], [0, 0]]])
    assert Objects()([rows, np.array([3]), masks], BLANK_FRAME)["mask"].tolist() == [[1, 1], [2, 0]]


@pytest.mark.parametrize(
    "steps",
    [
        "",
        "{type: Resize, target_size: [40, 20]},",
        "{type: ResizeByLong, long_size: 10}, {type: Padding, target_size: [32, 16]},",
    ],
)
def test_a_mask_has_the_size_of_its_image(oarlock, tmp_path, steps):
    yml = f"Deploy:\n  transforms: [{steps} {{type: Normalize}}]"
    model = toys.echo(tmp_path / "m", yml, yml_name="deploy.yaml")  # the class is the channel
    toys.image("in/a.bmp", (20, 8), GREEN, [(BLUE, (0, 0, 10, 4))])
    (record,) = oarlock("run", model, "in", "--json", "--masks", "out", "--draw", "drawn").records
    wanted = np.ones((8, 20))
    wanted[:4, :10] = 2
    assert Path(record["mask"]) == Path("out/a.bmp.png")
    with Image.open(record["mask"]) as mask, Image.open(record["drawing"]) as drawn:
        np.testing.assert_array_equal(mask, wanted)
        assert drawn.size == (20, 8)
    assert [(area["id"], area["share"]) for area in record["areas"]] == [(1, 0.75), (2, 0.25)]


@pytest.fixture
def page(oarlock):
    pytest.importorskip("cv2")
    patches = [
        *[(RED, (200, 42, 240, 62)), (GREEN, (240, 42, 280, 62))],
        *[(BLUE, (20, 45, 60, 65)), (RED, (60, 45, 100, 65))],
        *[(GREEN, (40, 100, 60, 140)), (BLUE, (40, 140, 60, 180))],  # written downwards
        (RED, (300, 10, 302, 12)),  # a speck
    ]
    return toys.image("page.png", (320, 192), WHITE, patches)


def test_text_boxes_are_grown_and_in_reading_order(oarlock, tmp_path, page):
    detector = toys.ink_detector(tmp_path / "det")
    (record,) = oarlock("run", detector, page, "--task", "text-boxes", "--json").records
    # A core of 79 by 19 between pixel centers grows by 1.5 * 79 * 19 / 196 = 11.49 on each side.
    assert [line["corners"] for line in record["lines"]] == [
        [[9, 34], [110, 34], [110, 75], [9, 75]],
        [[189, 31], [290, 31], [290, 72], [189, 72]],
        [[29, 89], [70, 89], [70, 190], [29, 190]],
    ]


def test_text_boxes_are_mapped_back_from_a_smaller_image(oarlock, tmp_path, page):
    yml = """
PreProcess:
  transform_ops: [DetResizeForTest: {image_shape: [192, 160]}, NormalizeImage: , ToCHWImage: ]
PostProcess: {name: DBPostProcess, unclip_ratio: 0}"""
    (record,) = oarlock("run", toys.ink_detector(tmp_path / "det", yml), page, "--json").records
    assert record["lines"][0]["corners"] == [[20, 45], [98, 45], [98, 64], [20, 64]]


RECOGNITION = """
PreProcess:
  transform_ops: [DecodeImage: {img_mode: BGR}, RecResizeImg: {image_shape: [3, 48, 320]}]
PostProcess: {name: CTCLabelDecode, character_dict: [蓝, 绿, 红]}"""


def test_a_detector_then_a_recognizer_read_a_page(oarlock, tmp_path, page):
    detector, bare = toys.ink_detector(tmp_path / "det"), toys.color_reader(tmp_path / "bare")
    described = toys.color_reader(tmp_path / "rec", RECOGNITION)
    (record,) = oarlock("run", detector, page, "--then", described, "--json").records
    assert record["text"] == "蓝红\n红绿\n绿蓝"
    assert "as --labels" in oarlock("run", detector, page, "--then", bare, status=1).err
    options = ["--then", bare, "--labels", "keys.txt"]
    Path("keys.txt").write_text("b\ng\nr\n")
    assert oarlock("run", detector, page, *options).out.split()[2::2] == ["br", "rg", "gb"]
    Path("keys.txt").write_text("b\n")
    assert "2 or 3 entries; got 1" in oarlock("run", detector, page, *options, status=1).err
    swapped = oarlock("run", described, page, "--then", detector, status=1)
    assert "expected a model for text-boxes, got one for text" in swapped.err
