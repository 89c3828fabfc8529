"""The families as a user meets them. test_as_paddlex.py compares their results with PaddleX's."""

import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw, ImageFont

from oarlock import Pipeline
from oarlock.pipeline.configuration.settled import Configuration
from oarlock.pipeline.postprocessing.geometry import box_corners
from oarlock.pipeline.postprocessing.table import with_text
from oarlock.pipeline.preprocessing.centering import Letterbox, WarpToWidth
from oarlock.pipeline.preprocessing.formula import FitFormula
from pipeline import toys
from pipeline.families import cv2, lay_out, recordings, replaying, trained
from pipeline.toys import BLUE, GREEN, RED, WHITE

GEOMETRY = ["im_shape", "image", "scale_factor"]
# Each task, and some of what the terminal shows for its first recording.
SHOWN = {
    "layout": "  1  0.",
    "table": "<html><body><table><tr><td></td>",
    "formula": r"\frac{a b}{2}+\alpha x_{1}^{2}",
    "unwarping": "picture  oarlock-pictures",
    "seals": "  0.",
    "keypoints": "point 16",
    "instances": "0.5000  cat  0,0 70,45",
    "anomalies": "% is anomalous",
    "features": "32 features",
}


def first(family):
    return recordings(family)[0]


@pytest.fixture
def run(oarlock):
    return lambda *arguments: oarlock("run", *arguments, "--json").records[0]


@pytest.mark.parametrize("task", SHOWN)
def test_each_is_shown_drawn_and_named(oarlock, task):
    case = first(task)
    assert SHOWN[task] in oarlock("run", *lay_out(case), "--task", task, "--draw", "drawn").out
    with Image.open("drawn/image.png") as drawn, Image.open("image.png") as image:
        plain = Image.new("RGB", drawn.size, WHITE)
        plain.paste(image)
        assert (np.asarray(drawn) != np.asarray(plain)).mean() > 0.01


@pytest.mark.parametrize("task", ["formula", "features"])
@pytest.mark.parametrize("shape", [(2, 40_000, 3), (40_000, 2, 3)])
def test_a_long_image_makes_no_huge_drawing(oarlock, task, shape):
    pipeline = Pipeline(lay_out(first(task))[0], draw=True, engine="reference")
    assert max(pipeline(np.zeros(shape, np.uint8))["drawing"].size) < 2000


@pytest.mark.parametrize("task", sorted(SHOWN))
def test_the_smallest_and_thinnest_images_give_the_same_kind_of_record(oarlock, task):
    model, image = lay_out(first(task))
    pipeline = Pipeline(model, draw=True, engine="reference")
    for mode, size in [("RGB", (1, 1)), ("L", (900, 1)), ("RGBA", (1, 900))]:
        assert pipeline(Image.new(mode, size)).keys() == pipeline(image).keys()


@pytest.mark.parametrize(("name", "count"), [("inference.yml", 1), ("infer_cfg.yml", 2)])
def test_only_for_paddlex_is_an_image_that_fills_the_page_dropped(run, name, count):
    rows = np.float32([[1, 0.9, 0, 0, 40, 39], [0, 0.8, 0, 0, 30, 10]])
    yml = LAYOUT.replace("header", "image")
    model = replaying("model", [rows, np.int32([2])], yml, GEOMETRY, yml_name=name)
    assert len(run(model, toys.image("a.png", (40, 40)))["objects"]) == count


@pytest.mark.parametrize("task", sorted(SHOWN.keys() - {"formula"}))
def test_a_task_stands_in_for_a_missing_file(run, task):
    own = run(*lay_out(first(task)))
    Path("model/inference.yml").unlink()
    options = ["--size", "48,36"] if task in ("keypoints", "anomalies", "features") else []
    options += ["--std", 1] if task == "instances" else []
    bare = run("model", "image.png", "--task", task, *options)
    assert bare.keys() == own.keys()
    assert bare.get("score") == own.get("score")


@pytest.mark.parametrize("task", sorted(SHOWN.keys() - {"formula", "keypoints"}))
def test_outputs_of_another_kind_are_refused(oarlock, task):
    model = replaying("model", [np.zeros((1, 2, 3, 4, 5), np.float32)], None, GEOMETRY)
    outcome = oarlock("run", model, toys.image("a.png"), "--task", task, "--size", 8, status=1)
    assert "but this model gave float32[1, 2, 3, 4, 5]" in outcome.err


@pytest.mark.parametrize("task", ["layout", "instances"])
def test_a_plain_detector_does_not_misread_other_outputs(oarlock, task):
    outcome = oarlock("run", *lay_out(first(task)), "--task", "objects", status=1)
    assert f"give --task {task}" in outcome.err


@pytest.mark.parametrize(("family", "package"), [("formula", "ftfy"), ("seals", "pyclipper")])
def test_a_missing_package_is_named(oarlock, monkeypatch, family, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert f"needs {package}: pip install" in oarlock("run", *lay_out(first(family)), status=1).err


@pytest.mark.parametrize(
    ("family", "old", "new", "message"),
    [
        ("keypoints", "- trainsize:", "- use_udp: true\n  trainsize:", "use_udp: 'true' is not"),
        ("centernet", "Preprocess:", "Preprocess:\n- type: Permute", "only as the first step"),
        ("formula", "type: ByteLevel", "type: Metaspace", "decoder type: 'Metaspace' is not"),
        ("table", "  - <thead>\n", "", "50 classes, so its dictionary must give 48 tokens; got 47"),
    ],
)
def test_settings_that_cannot_be_followed_are_named(oarlock, family, old, new, message):
    files = lay_out(first(family), yml=first(family)["yml"].replace(old, new))
    task = "objects" if family == "centernet" else family
    assert message in oarlock("run", *files, "--task", task, status=1).err


LAYOUT = "Preprocess: [{type: Permute}]\nlabel_list: [text, header]"


def test_other_labels_leave_a_layouts_order_alone(run):
    rows = np.float32([[0, 0.9, 0, 20, 30, 40, 1], [1, 0.8, 0, 0, 30, 10, 0]])
    model = replaying("model", [rows, np.int32([2])], LAYOUT, GEOMETRY)
    Path("names.txt").write_text("正文\n页眉\n", "utf-8")
    found = run(model, toys.image("a.png", (40, 40)), "--labels", "names.txt")["objects"]
    assert [(each["label"], each["order"]) for each in found] == [("页眉", None), ("正文", 1)]


NESTED = np.float32([[0, 0.9, 10, 10, 30, 30], [1, 0.8, 12, 12, 20, 20], [0, 0.7, 10, 10, 30, 29]])


@pytest.mark.parametrize(
    ("setting", "boxes"),
    [
        ("layout_nms: true", [[10, 10, 30, 30], [12, 12, 20, 20]]),
        ("layout_nms: true\nlayout_merge_bboxes_mode: large", [[10, 10, 30, 30]]),
        ("layout_nms: true\nlayout_merge_bboxes_mode: {1: small}", [[12, 12, 20, 20]]),
        ("layout_nms: true\nlayout_unclip_ratio: 3", [[0, 0, 40, 40], [4, 4, 28, 28]]),
        ("layout_nms: true\nlayout_unclip_ratio: {1: 2}", [[10, 10, 30, 30], [8, 8, 24, 24]]),
    ],
)
def test_boxes_are_refined_as_the_file_asks(run, setting, boxes):
    model = replaying("model", [NESTED, np.int32([3])], f"{LAYOUT}\n{setting}", GEOMETRY)
    assert [x["box"] for x in run(model, toys.image("a.png", (40, 40)))["objects"]] == boxes


@pytest.mark.parametrize("columns", [6, 7])
def test_refining_no_boxes_gives_none(run, columns):
    yml = f"{LAYOUT}\nlayout_nms: true\nlayout_merge_bboxes_mode: small\nlayout_unclip_ratio: 2"
    model = replaying("model", [np.zeros((2, columns), np.float32), np.int32([2])], yml, GEOMETRY)
    assert run(model, toys.image("a.png"))["objects"] == []


@pytest.mark.parametrize(
    ("setting", "columns", "message"),
    [
        ("layout_merge_bboxes_mode: largest", 6, "layout_merge_bboxes_mode: 'largest' is not"),
        ("layout_merge_bboxes_mode: {text: large}", 7, "keyed by numbers, got 'text'"),
        ("layout_unclip_ratio: [1, 2, 3]", 6, "layout_unclip_ratio takes one ratio above 0"),
        ("layout_unclip_ratio: {0: -1}", 6, "layout_unclip_ratio takes one ratio above 0"),
        ("layout_nms: true", 10, "not supported for rotated boxes"),
    ],
)
def test_a_refinement_that_cannot_be_followed_is_named(oarlock, setting, columns, message):
    outputs = [np.ones((1, columns), np.float32), np.int32([1])]
    model = replaying("model", outputs, f"{LAYOUT}\n{setting}", GEOMETRY)
    assert message in oarlock("run", model, toys.image("a.png"), status=1).err


def test_a_flat_region_does_not_upset_the_next_ones_outline(run):
    rows = np.float32([[0, 0.9, 5, 5, 5, 30, 0], [0, 0.8, 0, 0, 40, 40, 1]])
    diamond = np.add.outer(*[abs(np.arange(40) - 20)] * 2) <= 15
    model = replaying("model", [rows, np.int32([2]), np.int32([diamond] * 2)], LAYOUT, GEOMETRY)
    (found,) = run(model, toys.image("a.png", (40, 40)))["objects"]
    assert sorted(found["outline"]) == [[5, 20], [20, 5], [20, 35], [35, 20]]


def test_a_segmenter_of_one_channel_is_taken_for_anomalies_only_from_paddlex(oarlock, run):
    case = first("anomalies")
    files = lay_out(case, yml_name="deploy.yaml")
    assert "a segmenter gives" in oarlock("run", *files, status=1).err
    assert run(*files, "--task", "anomalies")["share"] > 0
    assert run(*files, "--task", "anomalies", "--threshold", 0.4)["share"] == 0  # only the speck


@pytest.mark.parametrize("order", ["--bgr", "--rgb"])
def test_an_unwarped_image_keeps_its_colors_and_can_be_read_next(run, tmp_path, order):
    model = toys.echo(tmp_path / "m", "Global: {model_name: any}")
    made = run(model, toys.image("a.jpg", color=RED), order)["picture"]
    with Image.open(made) as image, Image.open("a.jpg") as given:
        assert (made, image.tobytes()) == (
            str(Path("oarlock-pictures/a.jpg.png")),
            given.tobytes(),
        )
    assert run(toys.SHAPES, "oarlock-pictures")["input"] == made
    assert Pipeline(model)(np.uint8([[BLUE]]))["picture"].getpixel((0, 0)) == BLUE


def test_an_unwarping_model_need_not_declare_its_channels(run):
    files = lay_out(first("unwarping"))
    model = onnx.load("model/inference.onnx")
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "channels"
    onnx.save(model, "model/inference.onnx")
    assert "picture" in run(*files)


def test_instance_masks_that_miss_the_images_size_are_fitted(run):
    outputs = [np.int32([1]), np.int64([0]), np.float32([0.9]), np.ones((1, 6, 9), np.uint8)]
    record = run(replaying("model", outputs, LAYOUT, GEOMETRY), toys.image("a.png", (8, 6)))
    assert record["objects"][0]["box"] == [0, 0, 8, 6]


@pytest.mark.parametrize(("size", "point"), [([], [20, 25]), (["--size", "16,8"], [20, 20])])
def test_a_keypoint_lands_on_the_image_at_any_size(run, size, point):
    heat = np.zeros((1, 1, 8, 8), np.float32)
    heat[..., 3, 4] = 1  # an eighth of the input above its middle: 5 of 40 pixels, or 10 of 80
    model = replaying(
        "model", [heat], "Preprocess: [{type: TopDownEvalAffine, trainsize: 8}, {type: Permute}]"
    )
    assert run(model, toys.image("a.png", (40, 60)), *size)["keypoints"][0]["point"] == point


@pytest.mark.parametrize(
    ("source", "inner", "corner"),
    [((30, 100), (12, 40), (10, 0)), ((70, 11), (32, 5), (0, 17)), ((1, 900), (1, 40), (15, 0))],
)
def test_a_letterbox_centers_the_image_on_gray(source, inner, corner):
    pixels = np.random.default_rng(0).integers(0, 256, (*source, 3), np.uint8)
    wanted = np.full((32, 40, 3), 128)
    window = tuple(slice(start, start + length) for start, length in zip(corner, inner))
    wanted[window] = cv2.resize(pixels, inner[::-1], interpolation=cv2.INTER_AREA)
    configuration = Configuration((Letterbox((32, 40)),), channels_first=False)
    fed = configuration.feed(configuration.preprocess(pixels), GEOMETRY)
    np.testing.assert_array_equal(fed["image"][0], wanted)
    assert fed["im_shape"].tolist() == [list(inner)]
    assert fed["scale_factor"][0] == pytest.approx([min(32 / source[0], 40 / source[1])] * 2)


def test_a_letterbox_is_read_from_the_file(arrays, tmp_path):
    yml = "Preprocess: [{type: LetterBoxResize, target_size: [4, 8]}, {type: Permute}]"
    got = arrays(toys.fixed_detector(tmp_path / "m", [[0] * 6], yml), toys.image("a.png", (8, 8)))
    assert got["image"][0, 0, 0].tolist() == [128, 128, 255, 255, 255, 255, 128, 128]


def test_a_model_is_told_how_a_warp_scaled_the_image():
    configuration = Configuration((WarpToWidth((40, 40), long_side=True),))
    fed = configuration.feed(configuration.preprocess(np.zeros((80, 20, 3), np.uint8)), GEOMETRY)
    assert (fed["im_shape"].tolist(), fed["scale_factor"].tolist()) == ([[40, 10]], [[0.5, 0.5]])


def test_a_formula_that_is_one_long_rule_is_not_blown_up():
    rule = np.full((9, 30_000, 3), 255, np.uint8)
    rule[4] = 100
    pixels = Configuration((FitFormula((384, 384)),)).preprocess(rule).pixels
    assert pixels[..., 0].sum(axis=1).nonzero()[0].tolist() == [191]


TABLE = """
PreProcess:
  transform_ops: [ResizeTableImage: {max_len: 32, resize_bboxes: %s},
    PaddingTableImage: {size: 32}, ToCHWImage: ]
PostProcess: {name: TableLabelDecode, merge_no_span_structure: true, character_dict: [<tr>, </tr>]}
"""
ONE_ROW = np.float32([np.eye(5)[[1, 3, 3, 2, 4]]])
HALVES = np.float32([[[0] * 4, [0, 0, 0.5, 0.25], [0.5, 0, 1, 0.25], [0] * 4, [0] * 4]])
MARKS = """
PreProcess:
  transform_ops: [DecodeImage: {img_mode: BGR}, RecResizeImg: {image_shape: [3, 48, 320]}]
PostProcess: {name: CTCLabelDecode, character_dict: [<, b, '&']}"""


@pytest.mark.parametrize(
    ("yml", "corners", "bottom"),
    [
        (TABLE % "true", HALVES, 80),
        (TABLE % "false", HALVES, 20),
        (None, HALVES, 80),
        (None, HALVES * np.float32([1, 4, 1, 4]), 80),
    ],
)
def test_a_cells_corners_are_fractions_of_the_input_or_of_the_image(run, yml, corners, bottom):
    Path("tokens.txt").write_text("<tr>\n</tr>\n")
    options = [] if yml else ["--task", "table", "--labels", "tokens.txt"]
    record = run(replaying("t", [corners, ONE_ROW], yml), toys.image("a.png", (320, 80)), *options)
    assert record["cells"][1]["corners"] == [[160, 0], [320, 0], [320, bottom], [160, bottom]]


@pytest.fixture
def readers(oarlock, tmp_path):
    patches = [(BLUE, (20, 30, 60, 50)), (GREEN, (60, 30, 100, 50)), (RED, (200, 30, 280, 50))]
    toys.image("table.png", (320, 96), WHITE, patches)
    detector, recognizer = toys.ink_detector(Path("det")), toys.color_reader(Path("rec"), MARKS)
    return ["--then", detector, "--then", recognizer]


def test_cells_are_filled_with_text_that_stays_text(oarlock, run, readers):
    table = replaying("table", [HALVES, ONE_ROW], TABLE % "true")
    record = run(table, "table.png", *readers, "--draw", "drawn")
    assert "<tr><td>&lt;b</td><td>&amp;</td></tr>" in record["html"]
    assert [cell["text"] for cell in record["cells"]] == ["<b", "&"]
    assert "warning" not in record
    assert run(table, "table.png", *readers[2:], *readers[:2])["html"] == record["html"]
    assert Pipeline(table, "det", "rec")("table.png")["html"] == record["html"]
    outcome = oarlock("run", table, "table.png", *readers[2:], status=1)
    assert "needs a detector and a recognizer" in outcome.err


def test_trained_models_read_a_table(run):
    rows = [["123", "<b>", "45"], ["67", "", "8>9"], ["98", "321", "54"]]
    image = Image.new("RGB", (520, 220), WHITE)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(28)
    for row, column in np.ndindex(3, 3):
        x, y = 20 + 160 * column, 20 + 60 * row
        pen.rectangle((x, y, x + 160, y + 60), outline="black", width=2)
        pen.text((x + 80, y + 30), rows[row][column], "black", font, anchor="mm")
    image.save("table.png")
    # Where ppocr_keys_v1.txt has the characters that this table uses.
    places = [92, 24, 93, 631, 630, 932, 28, 26, 1108, 3489, 30, 3462]
    known = dict(zip(places, "123456789<>b"))
    Path("keys.txt").write_text("".join(f"{known.get(i, '?')}\n" for i in range(6623)))
    table, detector, recognizer = map(trained, ["slanet_plus", "ppocrv4_det", "ppocrv4_rec"])
    record = run(
        table, "table.png", "--then", detector, "--then", recognizer, "--labels", "keys.txt"
    )
    assert [cell["text"] for cell in record["cells"]] == np.ravel(rows).tolist()
    assert "<tr><td>123</td><td>&lt;b&gt;</td><td>45</td></tr>" in record["html"]
    assert "warning" not in record
    assert Pipeline(table, detector, recognizer, labels="keys.txt")("table.png") == record


def test_cells_that_miss_the_text_bring_a_warning(oarlock, readers):
    table = replaying("table", [HALVES / 50, ONE_ROW], TABLE % "true")
    assert "2 of 2 lines lie outside the cells" in oarlock("run", table, "table.png", *readers).err


def test_cells_that_lie_over_each_other_bring_a_warning(oarlock, readers):
    three_cells = np.float32([np.eye(5)[[1, 3, 3, 3, 2]]])
    table = replaying("table", [np.float32([[[0, 0, 1, 1]] * 5]), three_cells], TABLE % "true")
    assert "2 of 2 lines" in oarlock("run", table, "table.png", *readers).err


def test_a_table_model_with_no_file_is_told_by_its_outputs(run, readers):
    files = lay_out(first("slanet_plus"), yml=None)
    assert run(*files)["html"] == "".join(first("slanet_plus")["result"]["structure"])
    assert "&amp;" in run(files[0], "table.png", *readers, "--size", 488)["html"]
    assert "outputs" in run(*files, "--size", 488)  # options of one's own still give arrays


def test_a_table_model_without_corners_gives_structure_alone(oarlock, run, readers):
    table = replaying("table", [ONE_ROW], TABLE % "true")
    assert "<tr><td></td><td></td></tr>" in run(table, "table.png")["html"]
    assert "where its cells are" in oarlock("run", table, "table.png", *readers, status=1).err


def test_no_order_of_tokens_turns_text_into_markup():
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert "x" not in tag and "x" not in str(attributes)

    tokens = ["<td", ">", "</td>", "<td></td>", ' colspan="2"', "<tr>", "<x x=1>"]
    cells = [{"corners": box_corners([i, 0, i + 1, 1])} for i in range(6)]
    lines = [{**cell, "text": " x=<x>"} for cell in cells]
    for structure in np.random.default_rng(0).choice(tokens, (500, 6)).tolist():
        html = with_text({"structure": structure, "cells": cells}, lines)["html"]
        Tags().feed(html)


@pytest.mark.parametrize(
    ("start", "sweep"), [(150, 240), (200, 140), (150, -120), (120, 300), (265, 10)]
)
def test_a_seals_text_is_read_along_its_curve(oarlock, run, tmp_path, start, sweep):
    """Text runs clockwise along the top of a seal, and counterclockwise along its bottom."""
    seal = np.full((768, 768, 3), 255, np.uint8)
    for i, color in enumerate([BLUE, GREEN, RED]):
        angles = np.radians(start + sweep * np.linspace(i, i + 1, 40) / 3)
        ring = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        cv2.fillPoly(seal, [np.int32(384 + np.vstack([330 * ring, 290 * ring[::-1]]))], color)
    Image.fromarray(seal).save("seal.png")
    models = toys.ink_detector(tmp_path / "det"), toys.color_reader(tmp_path / "rec", MARKS)
    (line,) = run(models[0], "seal.png", "--task", "seals", "--then", models[1])["lines"]
    assert line["text"] == "<b&"
    assert len(line["outline"]) > len(line["corners"]) == 4
