import json

import pytest

from oarlock.cli import main


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["ops", *arguments])
    return stop.value.code, capsys.readouterr()


def test_lists_each_spelling(capsys):
    status, printed = run(capsys, "--json")
    listed = json.loads(printed.out)
    assert status == 0
    assert listed["conv2d"] == ["legacy", "pir"]
    assert listed["elementwise_add"] == listed["write_back"] == ["legacy"]
    assert listed["linear_v2"] == ["pir"]


def test_a_word_narrows_the_list(capsys):
    _, printed = run(capsys, "EINSUM")
    assert printed.out.splitlines() == ["einsum  legacy, pir", "Einsum  onnx", "2 ops"]


def test_no_match_is_a_failure(capsys):
    status, printed = run(capsys, "teleport")
    assert status == 1
    assert "teleport" in printed.err
