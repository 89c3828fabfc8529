"""Paragraphs from the lines alone."""

import numpy as np
import pytest

from oarlock.pipeline.joining import joined
from pipeline.typed import column, export, line, read


def parts(*records):
    return export("md", *records).strip().split("\n\n")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("an exam-", "ple of it", "an example of it"),
        ("AN EXAM-", "PLE", "AN EXAMPLE"),
        ("Chris-", "tian", "Christian"),
        ("an exam\u00ad", "ple", "an example"),
        ("a well-", "known one", "a well-known one"),
        ("high-", "er up", "higher up"),
        ("rule-", "based", "rule-based"),
        ("un-", "known", "unknown"),
        ("twenty-", "five", "twenty-five"),
        ("state-of-the-", "art", "state-of-the-art"),
        ("day-", "to-day", "day-to-day"),
        ("well-estab-", "lished", "well-established"),
        ("Anglo-", "Saxon", "Anglo-Saxon"),
        ("DNA-", "binding", "DNA-binding"),
        ("COVID-", "19", "COVID-19"),
        ("by e-", "mail", "by e-mail"),
        ("pre-", "and post-war", "pre- and post-war"),
        ("so -", "it seems", "so - it seems"),
        ("so\u2014", "it seems", "so\u2014it seems"),
        ("清晨的", "码头", "清晨的码头"),
        ("한국어", "문장", "한국어 문장"),
    ],
)
def test_two_lines_are_joined(first, second, expected):
    assert joined([first, second]) == expected


def test_the_pages_own_spelling_settles_a_hyphen():
    assert joined(["the sea-", "wall"], "a sea-wall") == "the sea-wall"
    assert joined(["well-", "being"], "our wellbeing") == "wellbeing"


INDENTED = """\
   The harbor handled more cargo than it
did in any year since the wall was built.
Most of it came in boxes, from the north.
   This report describes the traffic, ex-
plains how it was counted, and names the
Western terminal as the best."""
FIRST = (
    "The harbor handled more cargo than it did in any year since the wall was built. "
    "Most of it came in boxes, from the north."
)
SECOND = (
    "This report describes the traffic, explains how it was counted, and names the "
    "Western terminal as the best."
)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("text", [INDENTED, INDENTED.replace("\n   ", "\n\n").lstrip()])
def test_an_indent_or_a_gap_begins_a_paragraph(text, turns):
    assert parts(read(column(text), turns=turns)) == [FIRST, SECOND]


def test_a_slant_changes_nothing():
    lines = column(INDENTED)
    for each in lines:
        points = np.array(each["corners"]) @ (1, 1j) * np.exp(0.06j)
        each["corners"] = np.column_stack([points.real, points.imag]).round().tolist()
    assert parts(read(lines)) == [FIRST, SECOND]


def test_a_blocks_place_is_in_the_image_as_given():
    (block,) = read([line("Total", 100, 200)], turns=1)["blocks"]
    assert block == {
        "type": "paragraph",
        "box": [776, 100, 800, 150],
        "text": "Total",
        "lines": [0],
    }


def test_chinese_lines_get_no_spaces():
    rows = ["清晨的码头渐渐热闹起来，渔船一", "艘接着一艘靠岸，工人们把整箱的鲜鱼", "搬上货车。"]
    rows += ["县图书馆今年新增藏书三万余册，", "并在周末举办活动。"]
    text = "    {}\n{}\n{}\n    {}\n{}".format(*rows)
    assert parts(read(column(text))) == ["".join(rows[:3]), "".join(rows[3:])]


def test_a_paragraph_runs_on_across_a_column_and_a_page():
    rows = INDENTED.split("\n")
    left, right = "\n".join(rows[:4]), "\n".join(rows[4:])
    assert parts(read(column(left) + column(right, left=520))) == [FIRST, SECOND]
    one, two = read(column(left)), read(column(right))
    assert parts(one, two) == [FIRST, SECOND]
    assert len(parts(one, two | {"page": 3})) == 3
    assert parts(one, {"error": "torn"}, two)[2] == "> Page 2 could not be read: torn"
    numbered = read([*column(left), line("17", 240, 354)])
    headed = read([line("THE HARBOR", 200, 150), *column(right)])
    assert parts(numbered, headed) == [FIRST, SECOND, "17", "THE HARBOR"]


def test_a_finished_paragraph_does_not_run_on():
    rows = INDENTED.split("\n")
    left, right = column("\n".join(rows[:3])), column("\n".join(rows[3:]).lstrip(), left=520)
    assert parts(read(left + right)) == parts(read(left), read(right)) == [FIRST, SECOND]


@pytest.mark.parametrize(
    "text",
    [
        "Fresh milk from the farm      2.49\nbrown bread with seeds        1.80",
        "Fresh milk from the farm 2.49\nbrown bread with some seeds 1.80",
        "boxes of nails for the roof 12\nplanks of oak for the floor 40\npots of paint for doors 3",
        "HARBOR STORES LIMITED\nNO 5 JALAN BESAR TAMAN\nKUALA LUMPUR",
        "Name: the harbor master's office\nAddress: the end of the long quay",
        "Bring the boat in before dark.\nTie it to the second post.\nLeave the oars in the shed.",
        "(a) bring the boat in before dark\n(b) tie it to the second post on the quay",
        "一、清晨的码头渐渐热闹起来了\n二、渔船一艘接着一艘靠岸了吗",
    ],
)
def test_rows_and_items_stay_apart(text):
    assert parts(read(column(text))) == [" ".join(row.split()) for row in text.split("\n")]


def test_an_item_keeps_its_wrapped_lines():
    text = """\
\u2022   Bring the boat in before it gets
    dark over the water
\u2022   Tie it up
7. Leave the oars in the shed behind
   Harbor House
8. Go home"""
    assert parts(read(column(text))) == [
        "- Bring the boat in before it gets dark over the water",
        "- Tie it up",
        "7\\. Leave the oars in the shed behind Harbor House",
        "8\\. Go home",
    ]


def test_a_blank_page_has_no_blocks():
    assert read([])["blocks"] == read([], [("text", [0, 0, 9, 9])])["blocks"] == []


def test_a_small_gap_counts_though_wider_rows_follow():
    prose = column("\n".join(INDENTED.split("\n")[:3]))
    rows = [line(text, 50, 340 + 38 * n) for n, text in enumerate(["Table of ships", *"ABCDEF"])]
    assert parts(read(prose + rows))[:2] == [FIRST, "Table of ships"]
