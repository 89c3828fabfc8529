"""Dictionaries and class names, as people save them."""

from pathlib import Path

import pytest

from pipeline import toys
from pipeline.toys import BLUE, GREEN, RED


@pytest.fixture
def read(oarlock):
    """Reads a line whose classes are 1, 2 and 3, with a recognizer that has four."""
    model = toys.color_reader(Path("rec"))
    patches = [(GREEN, (110, 0, 220, 48)), (RED, (220, 0, 330, 48))]
    line = toys.image("line.png", (330, 48), BLUE, patches)

    def run(dictionary, status=0, encoding="utf-8"):
        Path("keys.txt").write_bytes(dictionary.encode(encoding))
        options = ["--task", "text", "--labels", "keys.txt", "--json", "--engine", "reference"]
        outcome = oarlock("run", model, line, *options, status=status)
        return outcome.err if status else outcome.records[0]["text"]

    return run


@pytest.mark.parametrize(
    ("dictionary", "text"),
    [
        ("a\nb", "ab "),
        ("\na\nb\nc\n", "abc"),
        ("a\n\nb\n\nc\n\n\n", "abc"),
        ("a\nb\n\t\n", "ab "),
        ("\nb\n", "b "),  # without the empty entry, too few
        ("a\nb\nkg\n", "abkg"),
        ("a\nNo.\nc\n", "aNo.c"),
        ("\r\na\r\n\r\nb\r\n", "ab "),
        ("a\rb\r", "ab "),
        ("\t\na\n   \nb\n", "ab "),
        ("a  \nb\t\n", "ab "),
        ("  a\n  b\n", "ab "),
        ("a\nb\n\x1a", "ab "),
        ("a\nb\x1a", "ab "),
        ("\ufeffa\n\ufeffb\n", "ab "),
        (" \na\n", " a "),
        ("a\n \nb\n", "a b"),
        ("a  \n   \nb  \n  \n", "a b"),
        ("a\t\n \t\n\t\nb\t\n", "a b"),
        ("\u3000\n\u00a0\n\u2028\n", "\u3000\u00a0\u2028"),
        ("\t\nb\n", "\tb "),  # as in PaddleOCR's it_dict.txt: without the tab, too few
        ("a\n\n  \n", "a  "),
        ("#\nb\nc\n", "#bc"),
        ("<unk>\nb\nc\n", "<unk>bc"),
        ("e\u0301\nb\nc\n", "e\u0301bc"),
        ("ch\nb\n", "chb "),
        ("one\ntwo\nsix\n", "onetwosix"),
    ],
)
def test_a_dictionary_gives_its_entries(read, dictionary, text):
    assert read(dictionary) == text


@pytest.mark.parametrize(
    ("dictionary", "message"),
    [
        ("My dictionary\na\nb\n", "'My dictionary' looks like a title"),
        ("字典\n\na\nb\n", "'字典' looks like a title"),
        ("# keys\na\nb\nc\n", "'# keys' looks like a title"),
        ("a\n# more\nb\n", "'# more' looks like a title or a comment"),
        ("a\nb\nTotal: 2\n", "'Total: 2' looks like a title"),
        ("Words\none\ntwo\nsix\n", "if 'Words' is a title, remove it"),
        ("a \n  \nb  \n", "--labels, line 2: '  ' may be a blank line or the entry for a space"),
        ("b\n", "2 or 3 entries; got 1"),
        ("\na\nb\n", "line 1 is blank, and the recognizer's 4 classes fit"),
        ("a\n\nb\n\n\n", "line 2 is blank"),
        ("a\n\t\nb\n", "put one space on that line; otherwise delete the line"),
        ("\n\n", "keys.txt holds no labels"),
    ],
)
def test_a_line_that_would_shift_the_rest_is_named(read, dictionary, message):
    assert message in read(dictionary, status=1)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32-be"])
def test_another_encoding_is_named(read, encoding):
    assert "keys.txt is not UTF-8" in read("a\nb", status=1, encoding=encoding)


def name_of_class_1(oarlock, task, names, status=0):
    if task == "objects":
        yml = "Preprocess: [{type: Permute}]\nlabel_list: [a, b, c]"
        model = toys.fixed_detector(Path("m"), [[1, 0.9, 1, 1, 4, 4]], yml)
    elif task == "areas":
        model = toys.echo(Path("m"), "Deploy: {transforms: []}", yml_name="deploy.yaml")
    else:
        ops = [toys.reduce("reduce_mean", "x", "y", [2, 3], False)]
        model = toys.save_model(Path("m"), {"x": toys.IMAGE}, ops, {"y": [-1, 3]})
    Path("names.txt").write_bytes(names.encode())
    images = [toys.image(f"{i}.png", color=GREEN) for i in range(2)]
    options = ["--labels", "names.txt", "--rgb", "--json", "--engine", "reference"]
    outcome = oarlock("run", model, *images, *options, status=status)
    return outcome.err if status else outcome.records[0][task][0]["label"]


@pytest.mark.parametrize("task", ["classes", "objects", "areas"])
def test_blank_lines_and_padding_do_not_rename_classes(oarlock, task):
    assert name_of_class_1(oarlock, task, "\ncat \n\nhot dog\t\r\nemu\n\x1a") == "hot dog"


@pytest.mark.parametrize("task", ["objects", "areas"])
def test_a_space_is_no_name_of_an_object(oarlock, task):
    assert name_of_class_1(oarlock, task, " \ncat\ndog\nemu\n") == "dog"


@pytest.mark.parametrize("task", ["classes", "objects", "areas"])
@pytest.mark.parametrize("title", ["Animals", "# animals"])
def test_a_title_above_class_names_is_named_once(oarlock, task, title):
    err = name_of_class_1(oarlock, task, f"{title}\ncat\ndog\nemu\n", status=1)
    assert err.count(repr(title)) == 1
    assert "a title" in err
