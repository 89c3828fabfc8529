"""The `model.yml` of PaddleX 1 and 2. `tools/families/record_model_yml.py` recorded them."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock import Pipeline, load
from oarlock.pipeline.configuration.overrides import choose_configuration
from oarlock.pipeline.options import PipelineOptions
from pipeline import toys
from pipeline.families import recordings, replaying

RELEASED = Path(__file__).parent / "released"
CASES = [
    pytest.param(case, id=f"{version}-{case['kind']}-{number}")
    for version in (1, 2)
    for number, case in enumerate(recordings(f"model_yml/{version}"))
]


def each(kind):
    return pytest.mark.parametrize("case", [x for x in CASES if x.values[0]["kind"] == kind])


@pytest.fixture
def model(case, tmp_path):
    widths = {name: x.shape[1] for name, x in case["inputs"].items() if name != "image"}
    folder, inputs = tmp_path / "model", case["inputs"]
    return replaying(folder, case["outputs"], case["yml"], inputs, 3, "model.yml", widths)


@pytest.fixture
def record(model, case):
    return Pipeline(model, engine="reference")(case["picture"])


@pytest.mark.parametrize("case", CASES)
def test_inputs(model, case):
    configuration = choose_configuration(load(model), PipelineOptions())
    fed = configuration.feed(configuration.preprocess(case["picture"]), list(case["inputs"]))
    for name, wanted in case["inputs"].items():
        assert (fed[name].dtype, fed[name].shape) == (wanted.dtype, wanted.shape)
        # Releases of OpenCV differ in the last bits of their cubic weights.
        np.testing.assert_allclose(fed[name], wanted, rtol=0, atol=2e-5, err_msg=name)


@each("classifier")
def test_classes(case, record):
    wanted = [(x["category_id"], x["category"], round(x["score"], 5)) for x in case["result"]]
    assert [tuple(found.values()) for found in record["classes"]] == wanted


@each("detector")
def test_objects(case, record):
    free = np.ones(case["picture"].shape[:2], bool)
    for number, (got, wanted) in enumerate(zip(record["objects"], case["result"], strict=True), 1):
        assert (got["id"], got["label"]) == (wanted["category_id"], wanted["category"])
        assert got["score"] == round(wanted["score"], 5)
        left, top, *size = wanted["bbox"]
        width, height = np.subtract(size, "version: 1" in case["yml"])  # it counts both ends
        assert got["box"] == pytest.approx([left, top, left + width, top + height], abs=0.006)
        assert ("mask" in record) == ("mask" in wanted)
        if "mask" in wanted:
            assert wanted["mask"].any()
            np.testing.assert_array_equal(np.equal(record["mask"], number), free & wanted["mask"])
            free &= wanted["mask"] == 0


@each("segmenter")
def test_masks(case, record):
    mask, wanted = np.asarray(record["mask"]), case["result"]
    assert [area["label"] for area in record["areas"]][:2] == ["bolt", "螺母"]
    if "version: 2" in case["yml"]:
        np.testing.assert_array_equal(mask, wanted)
    else:  # PaddleX 1 interpolates between class numbers, so only their insides can agree
        around = np.lib.stride_tricks.sliding_window_view(np.pad(wanted, 2, "edge"), (5, 5))
        inside = np.ptp(around, axis=(2, 3)) == 0
        assert inside.mean() > 0.7
        np.testing.assert_array_equal(mask[inside], wanted[inside])


def described(steps, kind="classifier", version="2.1.0", more=""):
    attributes = f"{{model_type: {kind}, labels: [red, green, blue]}}"
    return f"Transforms: [{steps}]\n_Attributes: {attributes}\nversion: {version}\n{more}"


def averager(yml):
    ops = [toys.reduce("reduce_mean", "x", "y", [2, 3], False)]
    return toys.save_model(Path("m"), {"x": toys.IMAGE}, ops, {"y": [-1, 3]}, yml, "model.yml")


@pytest.mark.parametrize(("mode", "top"), [(0, 0), (1, 2), (2, 5)])
def test_padding_on_any_side_is_cut_from_the_mask(oarlock, mode, top):
    padding = f"Padding: {{target_size: [11, 9], pad_mode: {mode}, im_padding_value: [0, 0, 9]}}"
    model = toys.echo(Path("m"), described(padding, "segmenter"), yml_name="model.yml")
    image = toys.image("a.png", (8, 6), patches=[(toys.GREEN, (0, 0, 3, 1))])
    fed = np.array(Pipeline(model, raw=True, engine="reference")(image)["outputs"]["y"])
    assert np.argwhere(fed[0, 1] == 255)[0].tolist() == [top, mode // 2]
    wanted = np.zeros((6, 8))
    wanted[0, :3] = 1
    np.testing.assert_array_equal(Pipeline(model, engine="reference")(image)["mask"], wanted)


def test_options_override_only_their_own_part(oarlock, arrays):
    steps = "ResizeByShort: {short_size: 9}, CenterCrop: {crop_size: 4}, Normalize: "
    yml = described(steps, "segmenter", "1.3.0", "TransformsMode: BGR")
    model = toys.echo(Path("m"), yml, yml_name="model.yml")
    fed = arrays(model, toys.image("a.png"), "--size", "2,3")["y"]
    np.testing.assert_array_equal(fed, np.ones((1, 3, 2, 3)) * [[[-1]], [[-1]], [[1]]])


def test_a_gray_model_takes_the_default_ranges(oarlock, arrays):
    steps = "Normalize: {mean: [0.2], std: [0.5], min_val: [0, 0, 0], max_val: [255, 255, 255]}"
    yml = described(steps, "segmenter", "1.3.0", "_init_params: {input_channel: 1}")
    model = toys.echo(Path("m"), yml, [-1, 1, -1, -1], yml_name="model.yml")
    assert arrays(model, toys.image("a.png", (1, 1), toys.WHITE))["y"] == pytest.approx(1.6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved(oarlock, encoding):
    model = averager("")
    text = described("Normalize: , ArrangeClassifier: {mode: test}").replace("\n", "\r\n\r\n")
    (model / "model.yml").write_bytes(text.encode(encoding))
    found = Pipeline(model, engine="reference")(toys.image("a.png"))["classes"][0]
    assert (found["label"], found["score"]) == ("red", round((1 - 0.485) / 0.229, 5))


@pytest.mark.parametrize(
    ("yml", "message"),
    [
        (described("RandomHorizontalFlip: {prob: 0.5}"), "step RandomHorizontalFlip is not"),
        (described("Normalize: {max_val: [4095, 4095, 4095]}"), "max_val: 4095 is for images of"),
        (described("Normalize: {std: [0, 0, 0]}"), "has a std of 0"),
        (described("Resize: {target_size: 8, sharp: true}"), "Resize sharp: 'true' is not"),
        (described("Padding: {pad_mode: -1, offsets: [1, 1]}"), "pad_mode: '-1' is not"),
        (described("Padding: {pad_mode: 1}", "detector"), "pad_mode: '1' is not"),
        (described("Normalize: ", "changedetector"), "model_type: 'changedetector' is not"),
        (described("Normalize: ", version="3.0"), "version: '3.0' is not"),
        (described("Normalize: ", more="_init_params: {input_channel: 7}"), "input_channel: '7'"),
        (described("Normalize: ", more="BatchTransforms: []"), "BatchTransforms, from before"),
        (described(""), "it lists no Transforms"),
        (described("Normalize: {"), "it is not valid YAML"),
    ],
)
def test_what_cannot_be_followed_is_named(oarlock, yml, message):
    error = oarlock("run", averager(yml), toys.image("a.png"), status=1).err
    assert "model.yml: " in error
    assert message in error


def test_a_pickle_keeps_the_file(oarlock):
    model = pickle.dumps(load(averager(described("Normalize: "))))
    shutil.rmtree("m")
    found = Pipeline(pickle.loads(model), engine="reference")(Image.new("RGB", (2, 2), "blue"))
    assert found["classes"][0]["label"] == "blue"


FOLLOWED = described("Normalize: ", version="1.3.0", more="TransformsMode: BGR")
OTHER_FILES = [FOLLOWED, described("CLAHE: "), "%YAML:1.0\nfaces: [", "name: a queue"]


@pytest.mark.parametrize("yml", OTHER_FILES)
@pytest.mark.parametrize("files", [["out.npz"], ["out.npz.unfinished"]])
@pytest.mark.parametrize("release", ["0.1", "settings"])
def test_arrays_that_were_saved_while_it_was_ignored_go_on_alike(oarlock, release, files, yml):
    for name in files:
        shutil.copy(RELEASED / release / name, ".")
    for i in range(3):
        toys.image(f"in/{i}.png", color=(i, 0, 0))
    model = toys.echo(Path("m"), yml, yml_name="model.yml")
    oarlock("run", model, "in", "--size", 1, "--engine", "reference", "-o", "out.npz", "--resume")
    with np.load("out.npz") as saved:
        assert [round(saved[f"in/{i}.png/y"].flat[0] * 255) for i in range(3)] == [0, 1, 2]


def test_records_that_were_saved_while_it_was_ignored_go_on_alike(oarlock):
    shutil.copy(RELEASED / "settings" / "model_yml.jsonl", "out.jsonl")
    job = ["run", averager(FOLLOWED), "in", "--size", 2, "--mean", 0.5, "--std", 0.5]
    job += ["--engine", "reference", "-o", "out.jsonl"]
    for count in (2, 3):
        for i in range(count):
            toys.image(f"in/{i}.png")
        oarlock(*job, "--resume")
        records = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
        assert [each["outputs"] for each in records] == [{"y": [[1, -1, -1]]}] * count
    # A new job follows the file, so a change to it counts.
    oarlock(*job)
    assert "classes" in json.loads(Path("out.jsonl").read_text().splitlines()[0])
    oarlock(*job, "--resume")
    Path("m/model.yml").write_text(FOLLOWED.replace("BGR", "RGB"))
    assert "model was" in oarlock(*job, "--resume", status=1).err


def test_a_job_on_arrays_goes_on(oarlock):
    shutil.copy(RELEASED / "settings" / "model_yml_arrays.jsonl", "out.jsonl")
    for name in ("0.npy", "1.npy"):
        np.save(name, np.ones((1, 3, 1, 1), np.float32))
    job = [averager(FOLLOWED), "0.npy", "1.npy", "--engine", "reference", "-o", "out.jsonl"]
    assert "2 of 2" in oarlock("run", *job, "--resume").err


@pytest.mark.parametrize("yml", OTHER_FILES[2:])
def test_another_programs_file_is_ignored(oarlock, arrays, yml):
    model, image = averager(yml), toys.image("a.png")
    assert arrays(model, image, "--size", 1)["y"].tolist() == [[1, 0, 0]]
    assert "Give --size" in oarlock("run", model, image, status=1).err
