"""Files that earlier releases saved must still resume. `released/README.md` says how each came."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock.pipeline.outputs import identity
from pipeline import pages, toys

RELEASED = Path(__file__).parent / "released"
OPTIONS = ["--size", 1, "--engine", "reference"]
CLASSIFYING = """
PreProcess:
  transform_ops: [ResizeImage: {resize_short: 8}, CropImage: {size: 4}, NormalizeImage: ,
    ResizeTableImage: {max_len: 6}, PaddingTableImage: {size: 8}, ToCHWImage: ]
PostProcess: {Topk: {topk: 2, label_list: [红, 绿, 蓝]}}"""
SEGMENTING = """
Deploy:
  transforms: [{type: LimitLong, max_long: 9}, {type: Resize, target_size: [4, 6]}]"""
DETECTING = "Preprocess: [{type: Permute}, {type: PadStride, stride: 4}]\nlabel_list: [cat]"


def classifier():
    ops = [toys.reduce("reduce_mean", "x", "y", [2, 3], False)]
    return [toys.save_model(Path("m"), {"x": toys.IMAGE}, ops, {"y": [-1, 3]}, CLASSIFYING)]


def reader():
    pytest.importorskip("cv2")
    Path("keys.txt").write_text("b\ng\nr\n")
    recognizer = toys.color_reader(Path("rec"))
    return [toys.ink_detector(Path("det")), "--then", recognizer, "--labels", "keys.txt"]


# Between them, these have every step and every postprocessor. Each gives a model and its options.
JOBS = {
    "classes": classifier,
    "mask": lambda: [toys.echo(Path("m"), SEGMENTING, yml_name="deploy.yaml")],
    "objects": lambda: [toys.fixed_detector(Path("m"), [[0, 0.9, 1, 1, 4, 4]], DETECTING)],
    "text": reader,
    "weights": lambda: [toys.SHAPES],
}


def resume(oarlock, model, *arguments, saved="out.jsonl", status=0):
    return oarlock("run", model, *arguments, "-o", saved, "--resume", status=status)


@pytest.mark.parametrize("release", ["0.1", "settings"])
@pytest.mark.parametrize("job", JOBS)
def test_json_lines_go_on(oarlock, job, release):
    shutil.copy(RELEASED / release / f"{job}.jsonl", "out.jsonl")
    before = Path("out.jsonl").read_bytes()
    model, *options = JOBS[job]()
    options += ["--engine", "reference"]
    toys.image("in/0.png")
    resume(oarlock, model, "in", *options, "--bgr", "--size", 32, status=1)
    toys.image("in/1.png")
    outcome = resume(oarlock, model, "in", *options)
    assert ("does not record its engine" in outcome.err) == (release == "0.1")
    added = Path("out.jsonl").read_bytes().removeprefix(before)
    assert Path(json.loads(added)["input"]) == Path("in/1.png")
    assert "engine was" in resume(oarlock, model, "in", *options[:-2], status=1).err


def featurer():
    ops = [toys.reduce("reduce_mean", "x", "y", [2, 3], False)]
    yml = "PreProcess: {transform_ops: [ToCHWImage: ]}\nPostProcess: {NormalizeFeatures: }"
    return toys.save_model(Path("m"), {"x": toys.IMAGE}, ops, {"y": [-1, 3]}, yml)


def test_a_job_that_gave_arrays_goes_on_with_decoded_results(oarlock):
    shutil.copy(RELEASED / "0.1" / "features.jsonl", "out.jsonl")
    toys.image("in/0.png")
    toys.image("in/1.png", color=(30, 40, 0))
    resume(oarlock, featurer(), "in", "--engine", "reference")
    old, new = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert (old["outputs"], new["vector"]) == ({"y": [[255, 0, 0]]}, [0.6, 0.8, 0])


def attribute_classifier(yml):
    ops = [toys.reduce("reduce_mean", "x", "y", [2, 3], False)]
    return toys.save_model(Path("m"), {"x": toys.IMAGE}, ops, {"y": [-1, 3]}, yml)


UNDECODED_AT_FIRST = {
    "refined": lambda: toys.fixed_detector(
        Path("m"), [[0, 0.9, 1, 1, 4, 4]], f"{DETECTING}\nlayout_unclip_ratio: [1.0, 1.5]"
    ),
    "attributes": lambda: attribute_classifier("Preprocess: [{type: Permute}]\narch: PPLCNet"),
    "person": lambda: attribute_classifier(
        "PreProcess: {transform_ops: [ToCHWImage: ]}\nPostProcess: {PersonAttribute: }"
    ),
}


@pytest.mark.parametrize("job", UNDECODED_AT_FIRST)
def test_so_does_one_whose_file_asked_for_what_was_not_supported(oarlock, job):
    shutil.copy(RELEASED / "0.1" / f"{job}.jsonl", "out.jsonl")
    toys.image("in/0.png")
    toys.image("in/1.png")
    resume(oarlock, UNDECODED_AT_FIRST[job](), "in", "--engine", "reference")
    old, new = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert ("outputs" in old, "outputs" in new) == (True, False)


@pytest.mark.parametrize(
    "files", [["out.npz"], ["out.npz.unfinished"], ["out.npz", "extending/out.npz.unfinished"]]
)
@pytest.mark.parametrize("release", ["0.1", "settings"])
def test_arrays_go_on(oarlock, files, release):
    for name in files:
        shutil.copy(RELEASED / release / name, ".")
    kept = 2 * len(files)
    # The saved inputs have changed since, so running one again would show.
    for i in range(5):
        toys.image(f"in/{i}.png", color=(99 if i < kept else i, 0, 0))
    resume(oarlock, toys.echo(Path("m")), "in", *OPTIONS, saved="out.npz")
    with np.load("out.npz") as saved:
        levels = {key: round(saved[key].flat[0] * 255) for key in saved}
    assert levels == {f"in/{i}.png/y": i for i in range(5)}
    assert not Path("out.npz.unfinished").exists()


@pytest.mark.parametrize(
    ("saved", "dictionary", "status"),
    [
        ("0.1/padded", "b\ng\t\nr \n", 0),
        ("0.1/shifted", "\nb\ng\n", 1),
        ("settings/text", "\nb \ng\nr", 0),
    ],
)
def test_an_untidy_dictionary_goes_on_unless_it_spoilt_the_results(
    oarlock, saved, dictionary, status
):
    shutil.copy(RELEASED / f"{saved}.jsonl", "out.jsonl")
    job = reader()
    Path("keys.txt").write_text(dictionary)
    outcome = resume(oarlock, *job, toys.image("in/0.png"), "--engine", "reference", status=status)
    assert ("line 1 is blank" if status else "1 of 1") in outcome.err


def test_a_mask_under_a_shortened_name_is_not_overwritten(oarlock, segmenter):
    shutil.copy(RELEASED / "0.1" / "shortened.jsonl", "out.jsonl")  # a/x.png has masks/x.png
    toys.image("a/x.png", color=toys.GREEN)
    toys.image("x.png", color=toys.BLUE)
    earlier = Path(toys.image("masks/x.png")).read_bytes()
    options = [".", "--masks", "masks", "--engine", "reference"]
    assert "no drawings" in resume(oarlock, segmenter, *options, "--draw", "d", status=1).err
    resume(oarlock, segmenter, *options)
    assert Path("masks/x.png").read_bytes() == earlier
    with Image.open(json.loads(Path("out.jsonl").read_text().splitlines()[1])["mask"]) as mask:
        assert mask.getpixel((0, 0)) == 2


def test_a_shortened_root_is_kept_from_another_folder(oarlock, segmenter, monkeypatch):
    shutil.copy(RELEASED / "0.1" / "shortened.jsonl", "out.jsonl")
    for path in ("a/x.png", "a/y.png", "masks/x.png"):
        toys.image(path)
    monkeypatch.chdir("a")
    options = ["..", "--masks", "../masks", "--engine", "reference"]
    resume(oarlock, segmenter, *options, saved="../out.jsonl")
    assert sorted(path.name for path in Path("../masks").iterdir()) == ["x.png", "y.png"]


@pytest.mark.parametrize("release", ["0.1", "settings"])
@pytest.mark.parametrize(("value", "status"), [(None, 0), ("other", 1)])
def test_a_later_setting_counts_only_away_from_its_default(
    oarlock, monkeypatch, release, value, status
):
    settings = identity._settings
    monkeypatch.setattr(identity, "_settings", lambda *given: settings(*given) | {"later": value})
    shutil.copy(RELEASED / release / "classes.jsonl", "out.jsonl")
    resume(oarlock, *classifier(), toys.image("in/0.png"), "--engine", "reference", status=status)


def read_pages(oarlock, *options):
    pytest.importorskip("pypdfium2")
    model, *reading = reader()
    reading += ["--then", pages.line_classifier(Path("cls")), "--columns", "--keep-size"]
    reading += ["--page-orientation", pages.page_classifier(Path("ori")), "--dpi", 72]
    document = pages.save_pdf("a.pdf", "rg", "gb")
    return oarlock("run", model, document, *reading, "--engine", "reference", *options)


def test_the_text_of_a_document_goes_on(oarlock):
    shutil.copy(RELEASED / "settings" / "pages.txt.jsonl", "pages.txt.jsonl")
    before = Path("pages.txt.jsonl").read_bytes()
    read_pages(oarlock, "-o", "pages.txt", "--resume")
    assert Path("pages.txt.jsonl").read_bytes().removeprefix(before).count(b"\n") == 1
    assert Path("pages.txt").read_bytes() == b"rg\n\fgb\n"
