import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from oarlock.engines import ENGINES, reference
from pipeline.toys import IMAGE, SHAPES, save_model, scale

HOSTILE = "<script>alert(1)</script>\x1b[2J\"'&"


def overflowing(folder, middle="grown"):
    """Ones become 100, then 100,000, which float16 cannot hold, and then 100 again."""
    ops = [scale("x", "first", 100.0), scale("first", middle, 1000.0), scale(middle, "last", 1e-3)]
    np.save("ones.npy", np.ones((1, 3, 2, 2), np.float32))
    return save_model(folder / "model", {"x": IMAGE}, ops, {"last": IMAGE})


def report(oarlock, *arguments):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(oarlock("compare", *arguments, "--json").out, parse_constant=refuse)


def column(found, key):
    return [layer[key] for layer in found["layers"]]


def test_the_layer_that_overflows_is_named(oarlock, tmp_path):
    arguments = overflowing(tmp_path), "ones.npy", "--engine", "zynqmp"
    found = report(oarlock, *arguments)
    assert found["first_wrong"] == "grown"
    assert column(found, "name") == ["first", "grown", "last"]
    assert column(found, "overflow") == column(found, "beyond_float16") == [False, True, False]
    assert column(found, "high") == pytest.approx([100, 100_000, 100])
    assert column(found, "error") == [0, None, None]
    assert column(found, "place") == ["fpga scale"] * 3
    verdict = oarlock("compare", *arguments).out.splitlines()[-1]
    assert verdict == "First layer that goes wrong: grown (scale): float16 overflow."


def test_a_float32_engine_only_notes_what_float16_could_not_hold(oarlock, tmp_path):
    found = report(oarlock, overflowing(tmp_path), "ones.npy", "--engine", "reference")
    assert found["first_wrong"] is None
    assert (any(column(found, "beyond_float16")), any(column(found, "overflow"))) == (True, False)


def test_the_error_is_the_worst_of_the_samples(oarlock, tmp_path):
    model = save_model(tmp_path / "m", {"x": [-1, 1]}, [scale("x", "y", 2.0)], {"y": [-1, 1]})
    for name, value in (("a", -1), ("b", 2049), ("c", 4)):  # float16 rounds 2049 to 2048
        np.save(name, np.array([[value]], np.float32))
    found = report(oarlock, model, "*.npy", "--engine", "zynqmp", "--tolerance", "1e-4")
    (layer,) = found["layers"]
    assert (found["samples"], found["first_wrong"]) == (3, "y")
    assert (layer["low"], layer["high"], layer["error"]) == (-2, 4098, pytest.approx(1 / 2049))


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_is_compared_on_an_image(oarlock, engine):
    found = report(oarlock, SHAPES, SHAPES / "sample.png", "--engine", engine)
    assert found["first_wrong"] is None
    assert column(found, "ops")[0] == ["conv2d", "batch_norm_", "relu"]
    assert column(found, "shape")[0] == [1, 16, 16, 16]
    assert found["outputs"][0]["high"] == pytest.approx(0.99, abs=0.01)  # Paddle's score


def test_a_fault_in_an_engine_is_traced_to_its_layer(oarlock, monkeypatch):
    def create_with_max_pooling(graph, options):
        graph = graph.copy()
        node = next(node for node in graph.nodes if node.op.name == "reduce_mean")
        node.op = type(node.op)("max", node.op.axes, node.op.keepdims)
        return reference.ReferenceEngine(graph)

    monkeypatch.setattr("oarlock.engines.native.create", create_with_max_pooling)
    found = report(oarlock, SHAPES, SHAPES / "sample.png")
    assert column(found, "ops")[column(found, "name").index(found["first_wrong"])] == ["pool2d"]
    assert found["outputs"][0]["error"] > found["tolerance"]


def test_what_a_board_would_get_wrong_is_listed(oarlock):
    outcome = oarlock("compare", SHAPES, "--shape", "2,3,8,8", "--engine", "zynqmp")
    assert "and 4 more: the board has no batch axis" in outcome.out
    assert "made up" in outcome.err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text(oarlock, tmp_path):
    model = overflowing(tmp_path, HOSTILE)
    out = oarlock("compare", model, "ones.npy", "--engine", "zynqmp", "--html", "page.html").out
    spelt_out = HOSTILE.replace("\x1b", "\\x1b")
    assert "\x1b" not in out
    assert spelt_out in out
    page = Page("page.html")
    assert "script" not in page.tags
    assert spelt_out in page.texts
    assert page.links == ["#layer1", "#layer2", "#layer3"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--engine", "abacus", "--shape", "1,3,8,8"], "unknown engine 'abacus'"),
        (["--engine", "zynqmp", "--shape", "1,4,8,8"], "expected 3 input channels, got 4"),
        (["missing.npy"], "missing.npy"),
        ([], "give them as --shape"),
        (["--size", "8"], "are for images"),
    ],
)
def test_bad_requests_are_refused(oarlock, arguments, message):
    assert message in oarlock("compare", SHAPES, *arguments, status=1).err
