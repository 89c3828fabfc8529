"""Reading order,. Each layout is listed in the order in which a person reads it."""

import numpy as np
import pytest

from oarlock.pipeline.direction import in_logical_order
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.tasks.ocr.bridges import gutter_crossings
from oarlock.pipeline.tasks.ocr.order import in_reading_order
from oarlock.pipeline.tasks.ocr.recognition import RecognizedText, _with_spaces
from oarlock.pipeline.tasks.ocr.words import blanks_between

WORDS = "the river runs past a mill and on to an old stone bridge where carts wait " * 3
ARABIC = "كان النهر يجري قرب الطاحونة ثم إلى جسر قديم " * 4


def prose(name, left, right, rows, words=WORDS):
    """A line is its text, left, right and top. It is 10 high, and a letter is 4 wide."""
    return [(f"{name}{row} {words}"[: (right - left) // 4], left, right, 12 * row) for row in rows]


def table(rows, *columns, step=12):
    """Each column is its left and its cells' texts, which repeat."""
    return [
        (f"{text}{row}", left, left + 4 * len(text) + 8, step * row)
        for row in rows
        for left, texts in columns
        if (text := texts[row % len(texts)])
    ]


ITEMS = ["green apples in a bag", "wholemeal bread, sliced", "mature cheese, grated"]
COLUMNS = {
    "one column": prose("a", 0, 300, range(5)),
    "two short columns": [*prose("a", 0, 130, range(3)), *prose("b", 170, 300, range(3))],
    "three columns": [
        *prose("a", 0, 92, range(6)),
        *prose("b", 100, 192, range(6)),
        *prose("c", 200, 300, range(2)),
    ],
    "a paragraph across the middle": [
        *prose("a", 0, 140, range(3)),
        *prose("b", 160, 300, range(3)),
        *prose("c", 0, 300, range(3, 5)),
        *prose("d", 0, 140, range(5, 8)),
        *prose("e", 160, 300, range(5, 8)),
    ],
    "a short heading and a footer": [
        ("head", 200, 300, -50),
        *prose("a", 0, 140, range(5)),
        *prose("b", 160, 300, range(5)),
        ("foot", 0, 60, 120),
    ],
    "a numbered list": [
        line
        for row in range(6)
        for line in (*table([row], (0, ["."])), *prose("a", 30, 300, [row]))
    ],
    "rows that are out of step": [
        *prose("a", 0, 140, range(6)),
        *prose("b", 160, 300, [0.5, 1.5, 2.5, 3.5]),
    ],
    "a caption between the columns": [
        *prose("a", 0, 140, range(4)),
        *prose("a", 0, 100, range(4, 10)),
        *prose("a", 0, 140, range(10, 14)),
        *prose("b", 160, 300, range(4)),
        *prose("b", 200, 300, range(4, 10)),
        *prose("b", 160, 300, range(10, 14)),
        *prose("caption", 115, 185, range(5, 8)),
    ],
    "two stories beside a tall column": [
        *prose("title", 0, 190, [0]),
        *prose("a", 0, 92, range(2, 7)),
        *prose("b", 100, 192, range(2, 7)),
        *prose("second", 0, 190, [8]),
        *prose("c", 0, 92, range(10, 15)),
        *prose("d", 100, 192, range(10, 15)),
        *prose("e", 200, 300, range(15)),
    ],
    "an image at the foot of one column": [
        *prose("a", 0, 140, range(5)),
        *prose("a", 0, 140, range(12, 16)),
        *prose("b", 160, 300, range(5)),
    ],
    "right to left": [
        *prose("ا", 160, 300, range(3), ARABIC),  # noqa: RUF001
        *prose("ب", 0, 140, range(3), ARABIC),
    ],
    "Chinese": [
        (f"{name}{row}清晨的码头渐渐热闹起来渔船", left, left + 140, 14 * row)
        for name, left in (("甲", 0), ("乙", 160))
        for row in range(5)
    ],
}
TABLES = {
    "prices": table(range(8), (0, ITEMS), (280, ["1.50"])),
    "short words far apart": table(range(4), (0, ["Tea", "Rice"]), (700, ["2.2"]), step=15),
    "a table of contents": table(range(8), (0, ITEMS), (200, ["p"]), step=14),
    "terms and their meanings": table(range(8), (0, ["mill", "", ""]), (60, [WORDS[:50]])),
    "a form": table(range(5), (0, ["Name of the buyer: Ann"]), (160, ["Date of delivery: May"])),
    "an invoice": table(range(6), (0, ITEMS), (120, ["kg"]), (160, ["12"]), (260, ["3.40"])),
    "a table between columns": [
        *prose("a", 0, 140, range(5)),
        *prose("b", 160, 300, range(5)),
        *table(range(7, 11), (0, ["tea"]), (90, ["kg"]), (180, ["12"]), (270, ["3.4"])),
        *prose("c", 0, 140, range(13, 18)),
        *prose("d", 160, 300, range(13, 18)),
    ],
    "a row of Arabic": [("رقم الطلب", 200, 300, 0), ("غير معروف", 0, 100, 0)],
    "a row of Arabic among English": [
        *prose("a", 0, 300, range(2)),
        ("رقم الطلب", 200, 300, 40),
        ("غير معروف", 0, 100, 40),
    ],
}


def outlines_of(layout, degrees=0):
    """As a detector gives them: in whole pixels, and level if a line is short."""
    turn = np.exp(1j * np.radians(degrees))
    for _, left, right, top in layout:
        points = 3 * (np.array([left, right, right + 10j, left + 10j]) + 1j * top)
        own_turn = 1 if right - left < 50 and abs(degrees) < 2 else turn
        yield (points.mean() * turn + (points - points.mean()) * own_turn).round()


def ordered(layout, order="auto", degrees=0):
    lines = [
        {"text": text, "corners": [[p.real, p.imag] for p in points]}
        for (text, *_), points in zip(layout, outlines_of(layout, degrees))
    ]
    np.random.default_rng(0).shuffle(lines)
    return [line["text"] for line in in_reading_order(lines, order)]


def texts(layout):
    return [text for text, *_ in layout]


@pytest.mark.parametrize("degrees", [0, 0.5, -1, 4, -4])
@pytest.mark.parametrize("name", COLUMNS | TABLES)
def test_prose_is_read_by_columns_and_tables_by_rows(name, degrees):
    layout = (COLUMNS | TABLES)[name]
    assert ordered(layout, "auto", degrees) == texts(layout)


@pytest.mark.parametrize("name", COLUMNS)
def test_forcing_columns_leaves_prose_as_it_is(name):
    assert ordered(COLUMNS[name], "columns", 2) == texts(COLUMNS[name])


def test_columns_and_rows_can_be_forced():
    layout = table(range(4), (0, ITEMS), (160, ITEMS[::-1]), step=30)
    assert ordered(layout, "columns") == texts(layout[::2] + layout[1::2])
    layout = COLUMNS["two short columns"]
    assert ordered(layout, "rows") == texts(sorted(layout, key=lambda line: line[3]))


def test_cells_of_wrapped_text_stay_in_their_rows():
    rows = [
        [
            *prose("a", 0, 140, range(top, top + left)),
            *prose("b", 160, 300, range(top, top + right)),
        ]
        for top, (left, right) in zip(range(0, 20, 5), [(2, 3), (3, 2), (2, 2), (3, 3)])
    ]
    assert ordered([line for row in rows for line in row]) == [
        t for row in rows for t in texts(row)
    ]


def bridged(gap, blank, space=2):
    """Four words of 15 letters, 10 high. The middle gap is `gap` by CTC and `blank` by the ink."""
    places = np.concatenate([132 - gap - 4 * np.arange(30)[::-1], np.arange(132.0, 250, 4)])
    places[[14, 44]] -= 3.5  # so that a space has room
    characters = (["a"] * 14 + ["a "]) * 4
    pixels = np.full((100, 2500, 3), 255, np.uint8)
    pixels[30:60:2, ::2] = pixels[31:60:2, 1::2] = 0
    pixels[:, 1315 - 10 * blank : 1315] = 255
    for last in places[[14, 44]]:
        pixels[:, int(10 * last) : int(10 * (last + space))] = 255
    return RecognizedText(characters, places / 250, np.ones(60)), pixels


@pytest.mark.parametrize(
    ("rows", "cut"),
    [
        ([(14, 11)] * 8, [[30]] * 8),
        ([(14, 11)] * 3, [[]] * 3),  # by chance
        ([(14, 0, 0)] * 8, [[30]] * 8),  # on a patterned ground
        ([(9, 7)] * 8, [[30]] * 8),
        ([(9, 3)] * 8, [[]] * 8),  # the same words in each row
        ([(14, 8, 7)] * 8, [[]] * 8),  # and from a typewriter
        ([(14, 11)] * 8 + [(7.2, 7)], [[30]] * 9),  # between narrow letters
        ([(14, 11)] * 8 + [(7.2, 3)], [[30]] * 8 + [[]]),  # a line below both columns
    ],
)
def test_a_line_across_a_gutter_is_cut_if_enough_rows_share_it(rows, cut):
    outlines = np.array(list(outlines_of([("", 0, 250, 12 * row) for row in range(len(rows))])))
    readings, pixels = zip(*(bridged(*row) for row in rows))
    assert gutter_crossings(outlines, readings, pixels.__getitem__) == cut


@pytest.mark.parametrize(("paper", "ink"), [(255, 0), (30, 220)])
def test_a_blank_is_measured_from_ink_to_ink(paper, ink):
    line = np.full((20, 200, 3), paper, np.uint8)
    line[5:15, 40:60] = line[5:15, 78:100] = line[17] = ink  # two letters, underlined
    assert blanks_between(line, np.array([0.25, 0.45])) == pytest.approx([18 / 20])


PRICE, NAME = "السعر", "שלום"


@pytest.mark.parametrize(
    ("visual", "page", "logical"),
    [
        (f"USD 10 {PRICE[::-1]}", None, f"{PRICE} 10 USD"),
        (f"Python {NAME[::-1]} {NAME[::-1]}", None, f"{NAME} {NAME} Python"),
        (f"New York City {NAME[::-1]}", True, f"{NAME} New York City"),
        (f"{NAME[::-1]} means peace", None, f"{NAME} means peace"),
        (f"we say {NAME[::-1]}", False, f"we say {NAME}"),
    ],
)
def test_a_line_of_two_directions_is_put_in_logical_order(visual, page, logical):
    assert in_logical_order(visual, page) == logical


@pytest.mark.parametrize(
    ("pair", "each", "text"),
    [("ab", 0.15, "a b"), ("ab", 0.05, "ab"), ("12", 0.15, "12"), ("12", 0.35, "1 2")],
)
def test_a_space_counts_by_its_probability_over_the_whole_gap(pair, each, text):
    # Over two steps, 0.15 each is 0.28 in all, and 0.35 each is 0.58.
    scores = np.array([[[0, 1, 0, 0], *[[1 - each, 0, 0, each]] * 2, [0, 0, 1, 0]]], np.float32)
    path = Text(tuple(pair)).best_path([scores])
    assert "".join(_with_spaces(list(pair), path.starts, path.spaces)) == text
