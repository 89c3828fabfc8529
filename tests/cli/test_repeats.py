"""An option that takes one value never drops another in silence."""

import pytest

from cli import toys

SAMPLE = toys.SHAPES / "sample.png"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["run", "m", "x.png", "--then", "a", "--then", "b"], "--then"),
        (["run", "m", "x.png", "--then=a", "--then", "a"], "--then"),
        (["run", "m", "x.png", "--labels", "a", "--labels", "b"], "--labels"),
        (["run", "m", "x.png", "-o", "a.jsonl", "--output", "b.npz"], "--output"),
        (["run", "m", "x.png", "--draw", "a", "--draw", "b"], "--draw"),
        (["bench", "m", "--input", "a.npy", "--input", "b.npy"], "--input"),
        (["inspect", "m", "--params", "a", "--params", "b"], "--params"),
    ],
)
def test_a_second_file_or_model_is_refused(oarlock, command, name):
    assert f"{name} takes one" in oarlock(*command, status=1).err


def test_the_last_of_a_setting_counts_and_a_note_says_so(oarlock):
    options = ["--threshold", 0.5, "--threshold", 2, "--bgr", "--rgb", "--json", "--json"]
    outcome = oarlock("run", toys.SHAPES, SAMPLE, *options, "--engine", "reference")
    assert outcome.records[0]["classes"] == []
    assert outcome.err.splitlines() == [
        f"note: {name} is given 2 times, and only the last counts"
        for name in ("--threshold", "--bgr/--rgb")
    ]
