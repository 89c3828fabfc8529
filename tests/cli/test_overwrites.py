"""No command or call destroys what it reads, or changes another model."""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from oarlock import load
from oarlock.compat import paddle2onnx
from oarlock.core.ops.reduction import Softmax
from oarlock.errors import InputError, UnsupportedError
from oarlock.writers.onnx.registry import Mapper, mappers
from pipeline import toys
from pipeline.toys import SHAPES, save_model, scale

SEGMENTER = "Deploy:\n  model: inference.pdmodel\n  transforms: []\n"


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refused(oarlock):
    """Runs a command that must fail and change no file, and gives its complaint."""

    def run(*arguments):
        before = everything()
        complaint = oarlock(*arguments, status=1).err
        assert everything() == before
        return complaint

    return run


@pytest.fixture
def m(oarlock):
    return toys.summer(Path("m"))


@pytest.fixture
def external(monkeypatch):
    """Weights go beside an ONNX file, as those above 2 GB do."""
    monkeypatch.setattr("oarlock.writers.onnx.files.INLINE_BYTES", 1000)


def link(make, source, name):
    try:
        make(os.path.abspath(source), name)
    except OSError:
        pytest.skip("this system makes no such link")
    return name


SPELLINGS = {
    "plain": lambda: "m/inference.pdmodel",
    "absolute": lambda: os.path.abspath("m/inference.pdmodel"),
    "through a missing folder": lambda: "m/missing/../inference.pdmodel",
    "symbolic link": lambda: link(os.symlink, "m/inference.pdmodel", "link.pdmodel"),
    "hard link": lambda: link(os.link, "m/inference.pdmodel", "link.pdmodel"),
    "linked folder": lambda: link(os.symlink, "m", "link") + "/inference.pdmodel",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_convert_spares_its_source(refused, m, spelling):
    assert "is an input" in refused("convert", m, "-o", SPELLINGS[spelling](), "--outputs", "x")


def test_every_way_to_onnx_spares_its_source(oarlock, refused, m):
    oarlock("convert", m, "-o", "s.onnx")
    assert "is an input" in refused("convert", "s.onnx", "-o", "s.onnx", "--fp16")
    assert "is an input" in refused("paddle2onnx", "-m", ".", "-mf", "s.onnx", "-s", "s.onnx")
    before = everything()
    for write in (
        lambda: load("s.onnx").save("s.onnx"),
        lambda: paddle2onnx.export("s.onnx", "", "s.onnx"),
        lambda: paddle2onnx.program2onnx(".", "s.onnx", "s.onnx"),
    ):
        with pytest.raises(InputError, match="is an input"):
            write()
    assert everything() == before


def test_a_model_knows_its_source_after_quantizing_and_from_another_folder(m, monkeypatch):
    small = load(m).quantize([{"x": toys.NEARLY_ONES}] * 32, all_layers=True)
    cut = load(m, outputs=["x"])
    monkeypatch.chdir(m)
    before = everything()
    for model in (small, cut):
        with pytest.raises(InputError, match="is an input"):
            model.save("inference.pdmodel")
    assert everything() == before


def test_weights_archives_and_samples_are_inputs_too(refused, m):
    Path("m/inference.pdiparams").rename("out.pdiparams")
    flags = "--params", "out.pdiparams", "--outputs", "x"
    assert "out.pdiparams is an input" in refused("convert", m, *flags, "-o", "out.pdmodel")
    Path("out.pdiparams").rename("m/params")
    Path("m/inference.pdmodel").rename("m/model")
    assert "is an input" in refused("convert", m, "-o", "m/params")
    with tarfile.open("packed", "w") as archive:
        archive.add(m)
    assert "is an input" in refused("convert", "packed", "-o", "packed")
    np.save("x.npy", toys.NEARLY_ONES)
    assert "is an input" in refused("convert", m, "--input", "x.npy", "-o", "x.npy")


def test_new_weights_do_not_take_the_place_of_a_fluid_models(refused, m):
    Path("m/inference.pdiparams").rename("m/params")
    Path("m/inference.pdmodel").rename("m/model")
    other = toys.echo(Path("other"))
    assert "model takes its weights" in refused("convert", other, "-o", "m/model.pdmodel")


def test_the_weights_of_another_program_stay(refused, m):
    shutil.copytree(SHAPES, "other", ignore=shutil.ignore_patterns("*.yml"))
    assert "inference.json takes" in refused("convert", m, "-o", "other/inference.pdmodel")
    Path("other/inference.json").unlink()
    assert "no part of an earlier" in refused("convert", m, "-o", "other/inference.pdmodel")


def test_external_data_replaces_only_its_own_earlier_copy(oarlock, refused, m, external):
    def to(name, source=m):
        return "paddle2onnx", "-m", source, "-s", name, "--external_filename", "w.bin"

    oarlock(*to("a.onnx", SHAPES))
    assert "a.onnx takes its weights" in refused(*to("b.onnx"))
    assert "w.bin is an input" in refused(*to("b.onnx", "a.onnx"), "--export_fp16_model", "True")
    oarlock(*to("a.onnx"))
    assert load("a.onnx").run({"x": toys.NEARLY_ONES})[0][0, 0] == toys.SUMS["float32"]
    Path("notes.txt").write_text("mine")
    assert "no part of an earlier" in refused(*to("a.onnx")[:-1], "notes.txt")


@pytest.mark.parametrize("name", ["new.pdmodel", "new.onnx"])
@pytest.mark.parametrize("yml_name", ["inference.yml", "infer_cfg.yml", "deploy.yaml"])
def test_no_model_gets_the_configuration_of_another(refused, m, name, yml_name):
    toys.echo(Path("other"), "Global: {model_name: other}", yml_name=yml_name)
    assert yml_name in refused("convert", m, "-o", f"other/{name}")
    assert "configuration" in refused("convert", SHAPES, "-o", f"other/{name}")


def test_a_model_with_no_configuration_gains_only_its_own(oarlock, refused, m):
    assert "configuration of inference.pdmodel" in refused("convert", SHAPES, "-o", "m/s.pdmodel")
    oarlock("convert", SHAPES, "-o", "both/s.onnx")
    oarlock("convert", SHAPES, "-o", "both/s.pdmodel")
    assert "red triangle" in oarlock("run", "both/s.onnx", SHAPES / "sample.png").out


def test_a_lone_configuration_file_stays(oarlock, refused):
    Path("inference.yml").write_text("Global: {}")
    assert "would be replaced" in refused("convert", SHAPES, "-o", "s.pdmodel")


def test_an_earlier_output_is_replaced_whole(oarlock, refused, m):
    oarlock("convert", toys.echo(Path("echo"), "Global: {}"), "-o", "out/inference.pdmodel")
    assert "inference.yml" in refused("convert", m, "-o", "out/inference.pdmodel")
    oarlock("convert", SHAPES, "-o", "out/inference.pdmodel")
    assert "red triangle" in oarlock("run", "out", SHAPES / "sample.png").out


def test_copies_of_one_model_may_share_a_folder(oarlock):
    shutil.copytree(SHAPES, "own")
    for name in ("own/a.onnx", "own/b.pdmodel", "own/b.pdmodel"):
        oarlock("convert", "own/inference.json", "-o", name)
    toys.echo(Path("seg"), SEGMENTER, yml_name="deploy.yaml")
    for name in ("out/a.pdmodel", "out/b.onnx"):
        oarlock("convert", "seg", "-o", name)
    assert "'a.pdmodel'" in Path("out/deploy.yaml").read_text()


def test_a_page_replaces_no_input_and_no_model(refused, m):
    np.save("x.npy", toys.NEARLY_ONES)
    np.savez("saved.npz", x=toys.NEARLY_ONES, y=toys.NEARLY_ONES)
    shutil.copytree(SHAPES, "other")
    compare = "compare", m, "--engine", "reference"
    assert "is an input" in refused(*compare, "--html", "m/inference.pdiparams")
    assert "is an input" in refused(*compare, "x=x.npy", "--html", "x.npy")
    assert "is an input" in refused(*compare, "--expected", "saved.npz", "--html", "saved.npz")
    assert "same file as" in refused(*compare, "x.npy", "--html", link(os.link, "x.npy", "p.html"))
    for name in ("inference.json", "inference.pdiparams", "inference.yml"):
        assert "a model's file" in refused(*compare, "--html", f"other/{name}")


@pytest.fixture
def quantize(refused, monkeypatch):
    """Runs `quantize` on a folder of images. It must be refused before any calibration."""
    monkeypatch.setattr("oarlock.cli.quantize.quantized", lambda *_: pytest.fail("too late"))
    Path("images").mkdir()
    for name in ("a.png", "b.png"):
        shutil.copy(SHAPES / "sample.png", f"images/{name}")
    return lambda model, *flags: refused("quantize", model, "images", *flags)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_quantize_spares_its_source(quantize, m, spelling):
    assert "is an input" in quantize(m, "-o", SPELLINGS[spelling]())


def test_quantize_changes_no_other_model(oarlock, quantize, m):
    shutil.copytree(SHAPES, "own")
    assert "inference.pdiparams is an input" in quantize("own", "-o", "own")
    assert "inference.json takes its weights" in quantize(SHAPES, "-o", "own")
    assert "configuration of inference.pdmodel" in quantize(SHAPES, "-o", "m/s.pdmodel")
    toys.echo(Path("other"), "Global: {model_name: other}")
    assert "would take its configuration" in quantize(SHAPES, "-o", "other/s.onnx")
    oarlock("convert", SHAPES, "-o", "s.onnx")
    assert "is an input" in quantize("s.onnx", "-o", "s.onnx")


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("own/inference.pdiparams", "is an input"),
        ("own/inference.yml", "is an input"),
        ("images/a.png", "is an input"),
        ("det/inference.pdmodel", "is an input"),
        ("m/inference.pdmodel", "a model's file"),
        ("small/inference.pdiparams", "a model's file"),
        ("small/inference.yml", "a model's file"),
        ("small", "needs a file of its own"),
    ],
)
def test_the_quantizers_page_replaces_no_input_and_no_model(quantize, m, page, message):
    shutil.copytree(SHAPES, "own")
    detector = toys.ink_detector(Path("det"))
    assert message in quantize("own", "--detector", detector, "-o", "small", "--html", page)


def test_a_page_replaces_no_sample_that_a_folder_or_a_glob_holds(refused, quantize):
    for samples in ("images", "images/*"):
        assert "is an input" in refused("compare", SHAPES, samples, "--html", "images/a.png")


def test_a_file_whose_error_is_above_the_limit_replaces_nothing(oarlock, refused, monkeypatch):
    # The sine makes rounding matter as much as the fault, so the check cannot blame the file.
    ops = [scale("x", "far", 1e7), ("sin", {"X": "far"}, "s", {}), ("softmax", {"X": "s"}, "y", {})]
    model = save_model(Path("m"), {"x": [4, 8]}, ops, {"y": [4, 8]})
    oarlock("convert", model, "-o", "good.onnx")
    monkeypatch.setitem(mappers(), Softmax, Mapper(lambda op, g, x: g.onnx("Sigmoid", x), 7))
    assert "stays as it was" in refused("convert", model, "-o", "good.onnx")
    with pytest.raises(UnsupportedError, match="stays as it was"):
        load(model).save("good.onnx")
    for _ in range(2):  # The same bytes again replace nothing.
        with pytest.warns(UserWarning, match="not verified"):
            load(model).save("new.onnx")


def test_onnx_metadata_is_kept(oarlock, m):
    source = load(m).to_onnx()
    metadata = {"character": "一\n二\n \nx", "license": "MIT"}
    onnx.helper.set_model_props(source, metadata)
    source.doc_string, source.model_version = "Adds up rows.", 3
    onnx.save(source, "s.onnx")
    oarlock("convert", "s.onnx", "-o", "half.onnx", "--fp16", "--output-names", "sums")
    model = load("s.onnx")
    model.save("saved.onnx")
    for written in (onnx.load("half.onnx"), onnx.load("saved.onnx"), model.to_onnx()):
        assert {entry.key: entry.value for entry in written.metadata_props} == metadata
        assert (written.doc_string, written.model_version) == ("Adds up rows.", 3)
    model.quantize([{"x": toys.NEARLY_ONES}] * 32, all_layers=True).save("small.onnx")
    assert {entry.key: entry.value for entry in onnx.load("small.onnx").metadata_props} == metadata
