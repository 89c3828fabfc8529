"""`oarlock.Pipeline`."""

import inspect
import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, permutations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oarlock
from oarlock.cli import main
from pipeline import pages, toys

pytest.importorskip("cv2")
pytest.importorskip("pypdfium2")

SAMPLE = toys.SHAPES / "sample.png"
TEXTS = ["".join(letters) for letters in permutations("rgb")]


@pytest.fixture(scope="module")
def shapes():
    return oarlock.Pipeline(toys.SHAPES, engine="reference")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    detector, recognizer = pages.reader(folder)
    return detector, pages.line_classifier(folder / "cls"), recognizer


@pytest.fixture(scope="module")
def reader(models):
    return oarlock.Pipeline(*models, dpi=72, threads=2)


def page(*texts, angle=0):
    return pages.drawn(pages.stacked(*texts), angle=angle)


def test_it_gives_the_record_of_the_command(shapes, capsys):
    with pytest.raises(SystemExit):
        main(["run", str(toys.SHAPES), str(SAMPLE), "--json", "--engine", "reference"])
    record = shapes(SAMPLE)
    assert record == json.loads(capsys.readouterr().out)
    assert record["classes"][0]["label"] == "red triangle"


@pytest.mark.parametrize(
    "given",
    [
        SAMPLE.read_bytes,
        lambda: memoryview(SAMPLE.read_bytes()),
        lambda: Image.open(SAMPLE),
        lambda: Image.open(SAMPLE).convert("RGBA"),
        lambda: np.asarray(Image.open(SAMPLE).convert("RGB")),
        lambda: np.asarray(Image.open(SAMPLE).convert("RGBA")),
        lambda: np.asarray(Image.open(SAMPLE).convert("RGB"))[..., ::-1].copy()[..., ::-1],
    ],
)
def test_an_image_in_memory_gives_what_its_file_gives(shapes, given):
    assert shapes(given()) == shapes(SAMPLE) | {"input": None}


def test_a_pil_image_is_turned_as_its_exif_says(reader):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    page("rgb", angle=270).save(file := io.BytesIO(), "PNG", exif=exif)
    record = reader(Image.open(file))
    assert (record["text"], record["angle"]) == ("rgb", 0)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("nothing.png", "cannot read nothing.png"),
        (b"text", 'starts with "text"'),
        (np.zeros((9, 9, 3)), r"got float64\[9, 9, 3\]"),
        (np.zeros((3, 9, 9), np.uint8), r"got uint8\[3, 9, 9\]"),
        (np.zeros((0, 9, 3), np.uint8), "has no pixels"),
        ([SAMPLE], "got list"),
        (pages.pdf(*[pages.pdf_page([])] * 2), "it holds 2 pages; `map`"),
    ],
    ids=range(7),
)
def test_a_bad_image_raises(shapes, given, cause):
    with pytest.raises(oarlock.OarlockError, match=cause):
        shapes(given)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"threshold": "0.5"}, "`threshold=` takes a number"),
        ({"threshold": float("nan")}, "`threshold=` takes a number"),
        ({"dpi": "high"}, "`dpi=` takes a number"),
        ({"dpi": 0}, "above 0"),
        ({"pages": [0, 1]}, "from 1 up"),
        ({"size": [[1], [2, 3]]}, "`size=` takes"),
        ({"mean": (1, 2)}, "one number or three"),
        ({"bgr": "no"}, "`bgr=` takes True or False"),
        ({"draw": "folder"}, "`draw=` takes True or False"),
        ({"labels": {0: "cat"}}, "a list of strings"),
        ({"labels": "nothing.txt"}, "cannot read the labels"),
        ({"columns": True}, "needs a recognizer"),
        ({"precision": "bfloat16"}, "native"),
    ],
    ids=str,
)
def test_a_bad_keyword_is_named(keywords, cause):
    with pytest.raises(oarlock.OarlockError, match=cause):
        oarlock.Pipeline(toys.SHAPES, engine="reference", **keywords)


def test_map_gives_each_page_in_order_and_goes_on_after_a_fault(reader, tmp_path):
    page("rg").save(tmp_path / "a.png")
    document = pages.save_pdf(tmp_path / "b.pdf", "gb", "br")
    inputs = [tmp_path, b"text", page("rb"), "nothing/*.png", document.read_bytes(), 7]
    got = [
        (r["input"], r.get("page"), r.get("text") or r["error"][:14]) for r in reader.map(inputs)
    ]
    assert got == [
        (str(tmp_path / "a.png"), None, "rg"),
        (str(document), 1, "gb"),
        (str(document), 2, "br"),
        (None, None, "expected an im"),
        (None, None, "rb"),
        ("nothing/*.png", None, "found no image"),
        (None, 1, "gb"),
        (None, 2, "br"),
        (None, None, "expected a pat"),
    ]


def test_map_takes_one_input_or_a_batch(reader):
    batch = np.stack([page("rg"), page("gb")])
    assert [record["text"] for record in reader.map(batch)] == ["rg", "gb"]
    assert [record["text"] for record in reader.map(batch[0])] == ["rg"]
    assert [record["text"] for record in reader.map(page("rg"))] == ["rg"]


def test_map_reads_an_endless_stream_whose_array_is_reused(reader):
    def camera():
        frame = np.array(page())
        while True:
            for text in TEXTS:
                frame[:] = page(text)
                yield frame

    assert [record["text"] for record in islice(reader.map(camera()), 12)] == 2 * TEXTS


def test_threads_that_share_a_pipeline_get_their_own_answers(reader):
    wanted = list(permutations(TEXTS, 2))
    documents = [pages.pdf(pages.pdf_page(pages.stacked(*texts))) for texts in wanted]
    with ThreadPoolExecutor(6) as pool:
        assert [tuple(record["text"].split()) for record in pool.map(reader, documents)] == wanted


def test_a_thread_can_go_on_once_the_main_one_has_ended(models, tmp_path):
    page("rg", "gb").save(tmp_path / "a.png")
    program = """
import sys, threading, oarlock
pipeline = oarlock.Pipeline(*sys.argv[2:], threads=2, engine="reference")
def later():
    threading.main_thread().join()
    print(pipeline(sys.argv[1])["text"], next(pipeline.map(sys.argv[1]))["text"])
threading.Thread(target=later).start()"""
    command = [sys.executable, "-c", program, tmp_path / "a.png", *models]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.stdout.split(), done.stderr) == (["rg", "gb", "rg", "gb"], "")


def test_masks_and_drawings_are_pil_images(tmp_path):
    segmenter = toys.echo(tmp_path / "seg", "Deploy: {transforms: []}", yml_name="deploy.yaml")
    pipeline = oarlock.Pipeline(oarlock.load(segmenter), draw=True, engine="reference")
    record = pipeline(np.uint8([[toys.RED, toys.BLUE, toys.GREEN]]))
    assert np.asarray(record["mask"]).tolist() == [[0, 2, 1]]
    assert record["drawing"].size == (3, 1)


def test_a_doubtful_page_warns(models):
    pipeline = oarlock.Pipeline(models[0], models[2], engine="reference")
    with pytest.warns(UserWarning, match="`page_orientation=`"):
        pipeline(page("rgbrgb", angle=90))


def test_a_pickle_needs_none_of_the_files(tmp_path):
    folder = tmp_path / "gone"
    models = pages.reader(folder)
    (folder / "keys.txt").write_text("1\n2\n3\n")
    turner = pages.page_classifier(folder / "ori")
    keywords = {"labels": folder / "keys.txt", "page_orientation": turner, "dpi": 72, "pages": [2]}
    data = pickle.dumps(oarlock.Pipeline(*models, **keywords, engine="reference"))
    shutil.rmtree(folder)
    assert_reads_the_second_page_in_digits(pickle.loads(data))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_pickle_opens(version):
    """It holds the pipeline of the test above. Never write it again with later code."""
    data = (Path(__file__).parent / f"pipeline_{version}.pickle").read_bytes()
    assert_reads_the_second_page_in_digits(pickle.loads(data))


def assert_reads_the_second_page_in_digits(pipeline):
    upside_down = pages.pdf_page(pages.stacked("rgbrgb"), entries="/Rotate 180")
    record = pipeline(pages.pdf(pages.pdf_page([]), upside_down))
    assert (record["page"], record["angle"], record["text"]) == (2, 180, "321321")


def test_inner_outputs_survive_a_pickle(tmp_path):
    ops = [toys.reduce("reduce_mean", "x", "mean", [2, 3], False), toys.scale("mean", "y", 2.0)]
    model = toys.save_model(tmp_path / "m", {"x": toys.IMAGE}, ops, {"y": [-1, 3]})
    pipeline = oarlock.Pipeline(model, outputs=["mean"], bgr=True, engine="reference")
    record = pickle.loads(pickle.dumps(pipeline))(np.uint8([[toys.RED]]))
    assert record["outputs"] == {"mean": [[0, 0, 1]]}


def test_map_gives_the_finished_records_before_its_source_raises(shapes):
    def failing():
        yield from [SAMPLE] * 3
        raise ConnectionError("the camera is gone")

    records = []
    with pytest.raises(ConnectionError, match="camera"):
        records.extend(shapes.map(failing()))
    assert [record["classes"][0]["label"] for record in records] == ["red triangle"] * 3


CONTINUING_AFTER_A_FORK = """
import os, signal, sys, oarlock
pipeline = oarlock.Pipeline(sys.argv[1], engine="reference")
records = pipeline.map([sys.argv[2]] * 20)
next(records)
if os.fork():
    sys.exit(os.wait()[1] or len(list(records)) != 19)
signal.alarm(20)
try:
    list(records)
except oarlock.OarlockError as error:
    print(error, len(list(pipeline.map([sys.argv[2]] * 3))))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
def test_a_map_that_is_continued_after_a_fork_says_so():
    command = [sys.executable, "-c", CONTINUING_AFTER_A_FORK, toys.SHAPES, SAMPLE]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert said.endswith("call map again in the child 3\n")


def test_an_unknown_keyword_is_a_type_error():
    assert "keep_size" in inspect.signature(oarlock.Pipeline).parameters
    with pytest.raises(TypeError, match="keepsize"):
        oarlock.Pipeline(toys.SHAPES, keepsize=True)


def test_errors_name_keywords_and_commands_name_flags(tmp_path, capsys):
    model = toys.echo(tmp_path / "bare")
    with pytest.raises(oarlock.OarlockError, match=r"Give `size=`.*`task='text'`") as raised:
        oarlock.Pipeline(model)
    assert "--" not in str(raised.value)
    with pytest.raises(SystemExit):
        main(["run", str(model), str(SAMPLE)])
    assert re.search("Give --size, .* --task text for", capsys.readouterr().err)
