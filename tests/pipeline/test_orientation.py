"""Pages that lie upside down or on their side, and pages of several columns."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock.pipeline.postprocessing.text import Text
from pipeline import pages, toys

pytest.importorskip("cv2")

LINES = pages.stacked("rgbrgb", "gbrgb")
TEXT = "rgbrgb\ngbrgb"
ANGLES = [0, 90, 180, 270]


@pytest.fixture
def read(oarlock, tmp_path):
    detector, recognizer = pages.reader(tmp_path, sharpness=toys.TIED)
    pages.line_classifier(tmp_path / "cls")
    pages.page_classifier(tmp_path / "ori")

    def run(page, *options, status=0):
        page.save("page.png")
        arguments = ["page.png", *options, "--then", recognizer, "--engine", "reference", "--json"]
        return oarlock("run", detector, *arguments, status=status)

    return run


def letters_inside(page, corners):
    """Those that lie along the box's middle, from its first corner towards its second."""
    first, second, third, fourth = np.array(corners)
    places = np.linspace((first + fourth) / 2, (second + third) / 2, 100, endpoint=False)[1:]
    names = {color: letter for letter, color in pages.COLORS.items()}
    seen = [names.get(page.getpixel((int(x), int(y))), "") for x, y in places]
    return "".join(letter for letter, last in zip(seen, ["", *seen]) if letter != last)


@pytest.mark.parametrize("angle", ANGLES)
@pytest.mark.parametrize(
    "options",
    [
        ["--then", "cls"],
        ["--page-orientation", "ori"],
        ["--then", "cls", "--page-orientation", "ori"],
    ],
    ids=["lines", "page", "both"],
)
def test_a_turned_page_is_read_in_order_with_places_as_given(read, options, angle):
    page = pages.drawn(LINES, angle=angle)
    outcome = read(page, *options)
    (record,) = outcome.records
    assert (record["text"], record["angle"], outcome.err) == (TEXT, angle, "")
    assert [letters_inside(page, line["corners"]) for line in record["lines"]] == TEXT.split()


def test_the_classifier_may_come_before_or_after_the_recognizer(oarlock, read):
    expected = read(pages.drawn(LINES, angle=180), "--then", "cls").records
    options = ["--then", "rec", "--then", "cls", "--json", "--engine", "reference"]
    assert oarlock("run", "det", "page.png", *options).records == expected


def test_one_line_that_is_upside_down_is_turned_and_keeps_its_place(read):
    page = pages.drawn(pages.stacked("rg", "rgb", "gb"))
    box = 20, 70, 140, 90
    page.paste(page.crop(box).rotate(180), box)
    (record,) = read(page, "--then", "cls").records
    assert (record["text"], record["angle"]) == ("rg\nrgb\ngb", 0)


def be_sure_only_of_red_first(monkeypatch):
    best_path = Text.best_path

    def doubting(self, outputs):
        path = best_path(self, outputs)
        return path if path.classes[path.starts[0]] == 3 else path._replace(scores=path.scores / 2)

    monkeypatch.setattr(Text, "best_path", doubting)


@pytest.mark.parametrize("angle", [0, 180])
def test_on_a_page_of_few_lines_the_recognizer_overrules_the_classifier(read, monkeypatch, angle):
    yml = Path("cls/inference.yml")
    yml.write_text(yml.read_text().replace("'0_degree', '180_degree'", "'180', '0'"))
    be_sure_only_of_red_first(monkeypatch)
    (record,) = read(pages.drawn(pages.stacked("rg", "rgb"), angle=angle), "--then", "cls").records
    assert (record["text"], record["angle"]) == ("rg\nrgb", angle)


@pytest.mark.parametrize("angle", ANGLES)
def test_a_mask_is_turned_back(oarlock, segmenter, tmp_path, angle):
    upright = Image.new("RGB", (8, 6), (200, 200, 255))
    upright.paste((0, 90, 0), (0, 0, 8, 3))
    upright.paste((90, 0, 0), (0, 0, 2, 1))
    given = upright.rotate(-angle, expand=True)
    given.save("a.png")
    options = [
        "--page-orientation",
        pages.page_classifier(tmp_path / "ori"),
        "--engine",
        "reference",
    ]
    (record,) = oarlock("run", segmenter, "a.png", *options, "--json").records
    assert record["angle"] == angle
    assert np.array_equal(Image.open(record["mask"]), np.argmax(given, axis=2))


@pytest.mark.parametrize(
    ("angle", "box"),
    [(0, [1, 2, 4, 3]), (90, [3, 1, 4, 4]), (180, [4, 3, 7, 4]), (270, [2, 4, 3, 7])],
)
def test_a_box_is_turned_back(oarlock, tmp_path, angle, box):
    yml = "Preprocess: [{type: Permute}]\nlabel_list: [cat]"
    detector = toys.fixed_detector(tmp_path / "det", [[0, 0.9, 1, 2, 4, 3]], yml)
    toys.image("a.png", (8, 6), toys.WHITE, [(pages.BLACK, (0, 0, 8, 3))])
    Image.open("a.png").rotate(-angle, expand=True).save("a.png")
    options = [
        "--page-orientation",
        pages.page_classifier(tmp_path / "ori"),
        "--engine",
        "reference",
    ]
    (record,) = oarlock("run", detector, "a.png", *options, "--json").records
    assert record["objects"][0]["box"] == box


def faint_page():
    """Each letter is as green as it is red, so the recognizer cannot tell."""
    patches = [((255, 255, 0), (20, top, 140, top + 20)) for top in (20, 70, 120)]
    return Image.open(toys.image("faint.png", pages.SIZE, toys.WHITE, patches))


@pytest.mark.parametrize("options", [[], ["--then", "cls"]])
def test_a_page_that_scores_low_either_way_up_blames_the_script(read, options):
    outcome = read(faint_page(), *options)
    warning = outcome.records[0]["warning"]
    assert warning.startswith("3 of 3 lines score below 0.8")
    assert "does not fit the script" in warning and "--then" not in warning
    assert outcome.err == f"warning: page.png: {warning}\n"


def test_a_page_that_reads_well_when_turned_names_the_options(read, monkeypatch):
    be_sure_only_of_red_first(monkeypatch)
    warning = read(pages.drawn(pages.stacked("rg", "rgb"), angle=180)).records[0]["warning"]
    assert "upside down" in warning and "--then" in warning and "--page-orientation" in warning


def test_a_long_line_of_few_characters_blames_the_script_however_well_it_scores(read):
    patches = [(pages.BLACK, (20, 20, 420, 40)), (toys.RED, (200, 20, 210, 40))]
    outcome = read(Image.open(toys.image("a.png", (448, 64), toys.WHITE, patches)))
    assert outcome.records[0]["lines"][0]["score"] > 0.9
    assert "gave few characters or none. The recognizer or its dictionary" in outcome.err


def test_a_line_that_runs_up_the_margin_is_read(read, monkeypatch):
    be_sure_only_of_red_first(monkeypatch)
    (record,) = read(pages.drawn(pages.stacked("rgbgbg", "rbgbgb"), angle=270)).records
    assert record["text"] == "rgbgbg\nrbgbgb"


def test_a_sideways_page_gets_a_warning_however_well_it_scores(read):
    assert "its lines run up or down" in read(pages.drawn(LINES, angle=270)).err


def test_an_empty_page_has_no_text_and_no_warning(read):
    outcome = read(pages.drawn([]), "--then", "cls", "--columns")
    assert (outcome.records[0]["text"], outcome.err) == ("", "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--then", "ori"], "four angles goes after --page-orientation"),
        (["--page-orientation", "cls"], "0, 90, 180, 270, got one of 2 classes"),
        (["--page-orientation", "det"], "got another kind of model"),
        (["--then", "cls", "--then", "cls"], "got 1 and 2"),
        (["--then", "rec"], "got 2 and 0"),
        (["--then", toys.SHAPES], "angles 0, 180, got one of 12 classes"),
    ],
)
def test_a_model_in_the_wrong_role_is_refused(read, options, cause):
    assert cause in read(pages.drawn([]), *options, status=1).err


def test_the_detector_must_come_first(oarlock, read):
    arguments = [toys.image("a.png"), "--then", "det"]
    refusal = oarlock("run", toys.color_reader(Path("bare")), *arguments, status=1)
    assert "--then follows a text detector" in refusal.err


def test_a_classifier_of_two_other_things_is_refused(read):
    yml = Path("cls/inference.yml")
    yml.write_text(yml.read_text().replace("180_degree", "dog").replace("0_degree", "cat"))
    assert "got one of cat, dog" in read(pages.drawn([]), "--then", "cls", status=1).err


@pytest.mark.parametrize("angle", [0, 90, 180])
def test_columns_are_read_one_after_the_other(read, angle):
    left = [(text, 20, 70 + 55 * row) for row, text in enumerate(["rgbrg", "gbrgb", "brgbr"])]
    right = [(text, 300, 70 + 55 * row) for row, text in enumerate(["rbgrb", "grbgr"])]
    lines = [("rgrgrgrgrg", 60, 15), *left, *right]
    page = pages.drawn(lines, (544, 256), angle)
    (record,) = read(page, "--then", "cls", "--columns").records
    assert record["text"].split() == [text for text, _, _ in lines]
    (record,) = read(page, "--then", "cls").records
    assert record["text"].split()[1:3] == ["rgbrg", "rbgrb"]  # short words are cells of a table
