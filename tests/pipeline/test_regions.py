"""What a layout model adds to a page's blocks, and what its mistakes cannot take away."""

import numpy as np
import pytest

from pipeline.typed import column, corners, export, line, read

PROSE = """\
The harbor handled more cargo than it did
in any year since the wall was built, and
most of it came in boxes."""
TEXT = " ".join(PROSE.split())
BODY = [50, 250, 460, 326]


def kinds(record):
    return [(block["type"], block["text"]) for block in record["blocks"]]


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize(
    ("title", "heading", "footer"),
    [("doc_title", "paragraph_title", "number"), ("Title", "Title", "footer")],
)
def test_headings_are_marked_and_margins_dropped(title, heading, footer, turns):
    lines = [line("Annual review", 50, 20), line("Harbors", 50, 100, 2), line("2.1 Cargo", 50, 210)]
    regions = [("header", [50, 20, 180, 44]), (title, [50, 100, 190, 148]), ("text", BODY)]
    regions += [(heading, [50, 210, 140, 234]), (footer, [503, 955, 517, 969])]
    record = read([*lines, *column(PROSE), line("17", 500, 950)], regions, turns=turns)
    assert export("md", record) == f"# Harbors\n\n### 2.1 Cargo\n\n{TEXT}\n"
    assert record["text"].startswith("Annual review\n") and record["text"].endswith("\n17")


def test_a_heading_that_the_model_missed_is_found():
    lines = [line("3 Results", 50, 200), *column(PROSE)]
    assert export("md", read(lines, [])) == f"## 3 Results\n\n{TEXT}\n"
    assert export("md", read(lines)) == f"3 Results\n\n{TEXT}\n"


@pytest.mark.parametrize(
    ("top", "label", "box"),
    [
        (20, "header", [50, 20, 460, 44]),  # a paragraph's first line
        (20, "header", [50, 20, 460, 96]),  # all that there is
        (900, "footer", [50, 952, 300, 976]),
        (500, "footer", [50, 500, 460, 576]),
        (250, "equation", BODY),
        (250, "inline_formula", [100, 250, 150, 274]),
        (250, "formula", [100, 250, 150, 274]),
        (250, "a label of its own", BODY),
        (250, "text", [600, 600, 700, 700]),
    ],
)
@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_wrong_region_loses_no_text(top, label, box, is_ordered):
    record = read(column(PROSE, top=top), [(label, box)], is_ordered)
    assert export("md", record).split() == TEXT.split()


def test_large_type_is_no_header():
    lines = [line("Harbors", 50, 20, 2), *column(PROSE)]
    assert "Harbors" in export("md", read(lines, [("header", [50, 20, 190, 68])]))


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_figure_keeps_its_labels_but_not_prose(is_ordered):
    regions = [("figure", BODY), ("chart", [50, 400, 450, 800])]
    record = read([*column(PROSE), line("Tons", 60, 410)], regions, is_ordered)
    assert kinds(record) == [("figure", ""), ("paragraph", TEXT), ("figure", "Tons")]


def test_the_models_order_holds_and_strays_keep_their_place():
    lines = [line(text, 50, 100 * n) for n, text in enumerate(["One", "Two", "Stray", "Three"], 1)]
    regions = [("text", [50, top, 110, top + 24]) for top in (400, 200, 100)]
    record = read(lines, regions, is_ordered=True)
    assert record["text"].split() == ["Three", "Two", "Stray", "One"]
    assert [block["lines"] for block in record["blocks"]] == [[0], [1], [2], [3]]


def test_a_formula_is_latex_if_a_model_reads_it():
    lines = [*column(PROSE), line("E=mc2", 200, 350)]
    record = read(lines, [("display_formula", [195, 345, 255, 380])], formulas={"latex": "E=mc^2"})
    assert export("md", record) == f"{TEXT}\n\n$$ E=mc^2 $$\n"


TABLE = [("table", [100, 400, 400, 452])]


def two_by_two(width=150):
    cells = [corners(x, y, x + width, y + 26) for y in (0, 26) for x in (0, width)]
    structure = ["<tr>", "<td></td>", "<td></td>", "</tr>"] * 2
    return {"structure": structure, "cells": [{"corners": cell} for cell in cells]}


def test_a_line_that_crosses_cells_is_cut_at_a_wide_gap_only():
    lines = [line("Name of ship  Net tons", 120, 400), line("The Northern Star II", 105, 426)]
    # A typed space is as wide as a cell's gap may be, so this line's words are set closer.
    for word in lines[1]["words"]:
        word["corners"][1][0] = word["corners"][2][0] = word["corners"][1][0] + 5
    record = read(lines, TABLE, tables=two_by_two())
    texts = [cell["text"] for cell in record["blocks"][0]["cells"]]
    assert texts == ["Name of ship", "Net tons", "The Northern Star II", ""]
    assert record["blocks"][0]["cells"][3]["corners"] == corners(250, 426, 400, 452)


@pytest.mark.parametrize("tables", [None, two_by_two(width=2)])
def test_a_table_without_sound_cells_is_its_rows(tables):
    record = read(
        column("Ship            Tons\nStar            412", 110, 400), TABLE, tables=tables
    )
    assert export("md", record) == "Ship Tons\n\nStar 412\n"
    assert ("warning" in record) == (tables is not None)


def test_with_no_layout_model_prose_stays_out_of_tables():
    rows = column("Ship            Tons\nStar            412", 110, 400)
    record = read(column(PROSE) + rows, tables=two_by_two())
    assert export("md", record) == f"{TEXT}\n\n| Ship | Tons |\n| --- | --- |\n| Star | 412 |\n"
    assert kinds(read(column(PROSE), tables=two_by_two())) == [("paragraph", TEXT)]


@pytest.mark.parametrize("seed", range(30))
def test_each_line_is_in_one_block_whatever_the_regions(seed):
    rng = np.random.default_rng(seed)
    lines = column(f"{PROSE}\n\nShip      Tons\n{PROSE}") + column(PROSE, 520)
    labels = ["text", "title", "table", "image", "formula", "header", "content", "figure_title"]
    boxes = np.sort(rng.integers((0, 200), (1000, 500), (6, 2, 2)), axis=1).reshape(6, 4).tolist()
    record = read(lines, list(zip(rng.choice(labels, 6), boxes)), is_ordered=seed % 2)
    assert [n for block in record["blocks"] for n in block["lines"]] == list(range(len(lines)))
    assert sorted(map(str, record["lines"])) == sorted(map(str, lines))


@pytest.mark.parametrize("label", ["text", "figure", "footer", "equation"])
def test_a_table_that_the_model_missed_is_found(label):
    rows = column("Ship            Tons\nStar            412\nMoon            97", 110, 400)
    model = two_by_two()
    model["structure"] += model["structure"][:4]
    model["cells"] += [{"corners": corners(x, 52, x + 150, 78)} for x in (0, 150)]
    record = read(column(PROSE) + rows, [(label, [100, 395, 400, 480])], tables=model)
    assert export("csv", record) == "\ufeffShip,Tons\r\nStar,412\r\nMoon,97\r\n"
