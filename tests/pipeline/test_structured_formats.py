"""Markdown, hOCR and CSV, as their readers see them."""

import base64
import csv
import io
import random
import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from oarlock import Pipeline
from oarlock.pipeline.postprocessing.table_grid import grid_places
from pipeline import pages, toys
from pipeline.families import recordings, replaying
from pipeline.typed import export, line, read

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|$~&#!+-=:. 1a", "<b>", "&lt;", "](x)", "1. ", "---", "http://", "\n", "``"]


def cell(row, column, text, rowspan=1, colspan=1):
    return {"row": row, "column": column, "rowspan": rowspan, "colspan": colspan, "text": text}


def page(kind, text="", **more):
    return {"blocks": [{"type": kind, "text": text, "box": [0, 0, 2, 2], "lines": [], **more}]}


def rendered(markdown):
    return ElementTree.fromstring(f"<body>{RENDERER.render(markdown)}</body>")


def test_no_text_becomes_markup(tmp_path):
    rng, image = random.Random(0), toys.image(tmp_path / "a.png")
    for _ in range(400):
        typed = "".join(rng.choices(PIECES, k=rng.randint(1, 6)))
        if not (text := " ".join(typed.split())):
            continue
        for record, tags in [
            (page("paragraph", typed), "p"),
            (page("heading", typed, level=2), "h2"),
            (page("list_item", f"\u2022{typed}"), "ul li"),
            (page("table", cells=[cell(0, 0, typed)]), "table thead tr th"),
            (page("table", cells=[cell(0, 0, typed, colspan=2)]), "table tr td"),
        ]:
            markdown = export("md", record)
            body = rendered(markdown)
            assert [each.tag for each in body.iter()][1:] == tags.split(), markdown
            assert "".join(body.itertext()).strip() == text, markdown
            assert "$" not in re.sub(r"\\.", "", markdown)
            assert "p://" not in markdown or markdown.startswith("<table>")  # no bare link
        body = rendered(export("md", page("figure", typed), source=image))
        assert [each.tag for each in body.iter()][1:] == ["p", "img"], typed


def test_latex_stays_inside_its_formula():
    markdown = export("md", page("formula", latex="a<b>\n\n$$ [x](y) \\$"))
    assert markdown == "$$ a< b> \\$\\$ [x] (y) \\$ $$\n"


def test_spans_are_laid_out_as_in_a_browser():
    first = ["<td", ' rowspan="9"', ">", "</td>", "<td", ' colspan="2"', ">", "</td>"]
    places = grid_places(["<tr>", *first, "</tr>", "<tr>", "<td></td>", "<td></td>", "</tr>"])
    cells = [place | {"text": text} for place, text in zip(places, "abcd")]
    assert cells == [cell(0, 0, "a", 2), cell(0, 1, "b", 1, 2), cell(1, 1, "c"), cell(1, 2, "d")]
    assert export("csv", page("table", cells=cells)) == "\ufeffa,b,\r\n,c,d\r\n"
    assert '<tr><td rowspan="2">a</td><td colspan="2">b</td></tr>' in export(
        "md", page("table", cells=cells)
    )


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        *((each, each) for each in ["-3.4", "-1,200", "+5%", "-", "a=b", '名称, "甲"', "1; -2"]),
        *((each, f"'{each}") for each in ["=1+1", "-1+A1", "+A1", "@SUM(A1)", "-5 (2)", "\uff1d1"]),
        (" \t=1", "'=1"),
        ("a;=1+1", "a;'=1+1"),
    ],
)
def test_no_cell_is_a_formula(text, saved):
    written = export("csv", page("table", cells=[cell(0, 0, text)]))
    assert list(csv.reader(io.StringIO(written.removeprefix("\ufeff")))) == [[saved]]


def test_tables_of_several_inputs_are_named():
    table = page("table", cells=[cell(0, 0, "a")])
    written = export(
        "csv", table, page("paragraph", "b"), {"error": "torn"}, label="=x", several=True
    )
    assert written.splitlines() == [
        *('\ufeff"\'=x, page 1"', "a", ""),
        *('"\'=x, page 3"', "Page 3 could not be read: torn"),
    ]


def of_class(root, name):
    return [each for each in root.iter() if each.get("class") == name]


@pytest.mark.parametrize(
    ("turns", "place", "word"),
    [
        (0, "100 200 210 224", "100 200 130 224"),
        (1, "776 100 800 210; textangle 270", "776 100 800 130"),
        (2, "790 776 900 800; textangle 180", "870 776 900 800"),
    ],
)
def test_hocr_has_each_word_in_its_place(turns, place, word):
    record = read([line("<b> &\x01 码头", 100, 200)], turns=turns)
    root = ElementTree.fromstring(export("hocr", record, {"error": "torn"}, label='a;"<.pdf'))
    first, failed = of_class(root, "ocr_page")
    assert first.get("title") == 'image "a%3B%22<.pdf"; bbox 0 0 1000 1000; ppageno 0'
    assert failed.get("title").endswith("ppageno 1") and not len(failed)
    (((found,),),) = first
    assert (found.get("title"), "".join(found.itertext())) == (f"bbox {place}", "<b> &\ufffd 码头")
    assert [each.text for each in found] == ["<b>", "&\ufffd", "码", "头"]
    assert found[0].get("title") == f"bbox {word}; x_wconf 90"


LAYOUT = "Preprocess: [{type: Permute}]\nlabel_list: [%s]"
TABLE = """
PreProcess: {transform_ops: [ResizeTableImage: {max_len: 32, resize_bboxes: false}, ToCHWImage: ]}
PostProcess: {name: TableLabelDecode, merge_no_span_structure: true, character_dict: [<tr>, </tr>]}
"""


def layout_model(folder, labels, rows):
    inputs = ["im_shape", "image", "scale_factor"]
    return replaying(folder, [np.float32(rows), np.int32([len(rows)])], LAYOUT % labels, inputs)


@pytest.fixture
def readers(oarlock, tmp_path):
    return pages.reader(tmp_path)


@pytest.fixture
def table_model(oarlock):
    halves = np.float32([[[0] * 4, [0, 0, 0.5, 1], [0.5, 0, 1, 1], [0] * 4, [0] * 4]])
    return replaying("table", [halves, np.float32([np.eye(5)[[1, 3, 3, 2, 4]]])], TABLE)


@pytest.mark.parametrize("angle", [0, 180])
def test_figures_are_cropped_upright_and_replace_no_file(oarlock, readers, angle):
    upright = pages.drawn(pages.stacked("rgb", "bg"))
    upright.rotate(angle).save("a.png")
    layout = layout_model(
        "layout", "title, image", [[0, 0.9, 20, 20, 140, 40], [1, 0.9, 10, 60, 300, 200]]
    )
    command = ["run", readers[0], "a.png", "--then", readers[1], "--layout", layout]
    command += ["--then", pages.line_classifier(Path("cls"))]

    def figure():
        oarlock(*command, "-o", "my (1).md")
        heading, (image,) = rendered(Path("my (1).md").read_text())
        assert (heading.text, image.get("alt")) == ("rgb", "bg")
        return Path(unquote(image.get("src")))

    first = figure()
    assert np.array_equal(Image.open(first), upright.crop((10, 60, 300, 200)))
    png = first.read_bytes()
    assert figure() == first
    first.write_bytes(b"retouched")
    assert figure().read_bytes() == png and first.read_bytes() == b"retouched"
    printed = oarlock(*command, "-o", "-", "--format", "md").out
    assert f"(data:image/png;base64,{base64.b64encode(png).decode()})" in printed


def test_a_file_in_the_figures_folders_place_stays(oarlock, readers):
    pages.drawn([]).save("a.png")
    Path("a_figures").write_text("mine")
    layout = layout_model("layout", "image", [[0, 0.9, 10, 60, 300, 200]])
    oarlock("run", readers[0], "a.png", "--then", readers[1], "--layout", layout, "-o", "a.md")
    assert Path(rendered(Path("a.md").read_text())[0][0].get("src")).is_file()
    assert Path("a_figures").read_text() == "mine"


def test_a_table_is_saved_by_either_command(oarlock, readers, table_model):
    pages.drawn([("rg", 20, 20), ("b", 220, 20)], (320, 64)).save("a.png")
    detector, recognizer = readers
    for command in (
        ["run", table_model, "a.png", "--then", detector, "--then", recognizer],
        [
            "ocr",
            "a.png",
            "--detector",
            detector,
            "--recognizer",
            recognizer,
            "--tables",
            table_model,
        ],
    ):
        oarlock(*command, "-o", "t.csv")
        assert Path("t.csv").read_bytes() == b"\xef\xbb\xbfrg,b\r\n"
        oarlock(*command, "-o", "t.md")
        assert Path("t.md").read_text() == "| rg | b |\n| --- | --- |\n"
        assert "words" not in oarlock(*command, "--json").records[0]["lines"][0]


def test_a_pipeline_gives_blocks_only_if_asked(readers):
    image = pages.drawn(pages.stacked("rgb", "bg"))
    assert "blocks" not in Pipeline(*readers)(image)
    record = Pipeline(*readers, blocks=True)(image)
    assert [(each["text"], each["lines"]) for each in record["blocks"]] == [
        ("rgb", [0]),
        ("bg", [1]),
    ]


def test_models_that_do_not_fit_are_refused(oarlock, readers, table_model):
    pets = layout_model("pets", "cat, dog", [[0, 0.9, 0, 0, 9, 9]])
    command = ["run", readers[0], toys.image("a.png"), "--then", readers[1]]
    for options, message in [
        (["--layout", pets], "--layout: expected labels such as text"),
        (["--layout", table_model], "got one for table"),
        (["--tables", pets], "--tables: expected a model for table"),
        (["--formulas", pets], "give that too"),
    ]:
        assert message in oarlock(*command, *options, status=1).err


def test_a_formula_is_an_image_until_a_model_reads_it(oarlock, readers):
    case = recordings("formula")[0]
    formulas = replaying("formulas", case["outputs"], case["yml"], channels=1)
    pages.drawn(pages.stacked("rgb")).save("a.png")
    layout = layout_model("layout", "formula", [[0, 0.9, 15, 15, 145, 45]])
    command = ["run", readers[0], "a.png", "--then", readers[1], "--layout", layout, "-o", "a.md"]
    oarlock(*command)
    assert Path("a.md").read_text() == "![rgb](a_figures/page1-formula-15x15.png)\n"
    oarlock(*command, "--formulas", formulas)
    assert Path("a.md").read_text().startswith(r"$$ \frac{a b}{2}+\alpha x_{1}^{2}")
