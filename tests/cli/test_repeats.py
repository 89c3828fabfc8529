"""An option that takes one value never drops another in silence."""

import os
from pathlib import Path

from pipeline import toys

SAMPLE = toys.SHAPES / "sample.png"


def test_the_last_file_or_folder_counts(oarlock, segmenter):
    Path("names.txt").write_text("r\ng\nb\n")
    first = ["-o", "a.npz", "--masks", "a", "--draw", "b", "--labels", "missing.txt"]
    last = ["--output", "c.jsonl", "--masks", "d", "--draw", "e", "--labels", "names.txt"]
    outcome = oarlock("run", segmenter, toys.image("x.png"), *first, *last)
    assert outcome.err.count("only the last counts") == 4
    assert sorted(os.listdir()) == ["c.jsonl", "d", "e", "names.txt", "seg", "x.png"]


def test_the_last_of_a_setting_counts_and_a_note_says_so(oarlock):
    options = ["--threshold", 0.5, "--threshold", 2, "--bgr", "--rgb", "--json", "--json"]
    outcome = oarlock("run", toys.SHAPES, SAMPLE, *options, "--engine", "reference")
    assert outcome.records[0]["classes"] == []
    assert outcome.err.splitlines() == [
        f"note: {name} is given 2 times, and only the last counts"
        for name in ("--threshold", "--bgr/--rgb")
    ]
