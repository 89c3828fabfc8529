"""The real huggingface_hub client against a mock hub, on loopback."""

import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from urllib.parse import unquote

import pytest

from formats import mock_hub, writer
from formats.mock_hub import COMMIT
from formats.writer import JSON, PAIR, PARAMS, PDMODEL, W
from frontends.onnx.models import parse
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.read import read_model

# Fluid's loose weights have the names of their variables, which can look like anything.
LOOSE_WEIGHTS = {"conv1.w_0": W, "fc/bias": W + 1, "w": W}
LOOSE = {
    "__model__": writer.program({}, [], ["w"], writer.weights(LOOSE_WEIGHTS)[0]),
    **{name: writer.record(array) for name, array in LOOSE_WEIGHTS.items()},
}
FILES = {
    "inference.json": JSON,
    "inference.pdiparams": PARAMS,
    "inference.yml": b"a: 1",
    "best_model.pdparams": b"\x80\x02 a large checkpoint",
    **{
        f"{folder}/{n}": c
        for folder in ("old", "older", "old/deep", "v[1]")
        for n, c in PAIR.items()
    },
    **{f"fluid/{name}": content for name, content in LOOSE.items()},
    "fluid/model.png": b"an image",
    "named/model": PDMODEL,
    "named/params": PARAMS,
    **{f"two/{stem}.pdmodel": PDMODEL for stem in "ab"},
    **{f"two/{stem}.pdiparams": PARAMS for stem in "ab"},
    "packed.tar": writer.tar(PAIR),
    "named/model.onnx": b"not to be fetched",
    "exported/inference.onnx": parse("() => (float[2] w) {}", w=W).SerializeToString(),
    "exported/inference.yml": b"a: 1",
    "exported/half.onnx": b"not to be fetched",
}
CLIENT = """
import sys
from oarlock import OarlockError
from oarlock.formats.read import read_model
for line in sys.stdin:
    try:
        read = read_model(*line.split())
        dialect = getattr(read, "dialect", "onnx")
        print(dialect, read.weights["w"].tolist(), *read.side_files, flush=True)
    except OarlockError as error:
        print(str(error).splitlines()[0], flush=True)
"""
NUMBERS = count()
LEGACY = "legacy [1.5, -2.0]"


@contextmanager
def client(port, home, **variables):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command, environment = (
        [sys.executable, "-c", CLIENT],
        mock_hub.environment(port, home, **variables),
    )
    with subprocess.Popen(command, env=environment, **pipes) as process:

        def read(*addresses):
            print(*addresses, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield read


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    pytest.importorskip("huggingface_hub")
    with mock_hub.serving({f"owner/model{number}": FILES for number in range(100)}) as server:
        server.home = tmp_path_factory.mktemp("hub")
        with client(server.server_port, server.home) as server.read:
            yield server


@pytest.fixture
def repository(hub):
    """The address of a repository of which nothing is cached yet."""
    hub.asked.clear()
    return f"hf://owner/model{next(NUMBERS)}"


def fetched(hub):
    return {unquote(path.split("/", 5)[5]) for path in hub.asked if "/resolve/" in path}


def pair_in(folder):
    return {f"{folder}/{name}" for name in PAIR}


def test_the_top_model_comes_alone(hub, repository):
    assert hub.read(repository) == "pir [1.5, -2.0] inference.yml"
    assert fetched(hub) == {"inference.json", "inference.pdiparams", "inference.yml"}


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("old", pair_in("old")),
        ("old/", pair_in("old")),
        ("old/deep", pair_in("old/deep")),
        ("old/inference", pair_in("old")),
        ("old/inference.pdmodel", pair_in("old")),
        ("old/inference.pdiparams", pair_in("old")),
        ("v[1]", pair_in("v[1]")),
        ("two/b", {"two/b.pdmodel", "two/b.pdiparams"}),
        ("fluid", {f"fluid/{name}" for name in LOOSE}),
        ("fluid/__model__", {f"fluid/{name}" for name in LOOSE}),
        ("named", {"named/model", "named/params"}),
        ("packed.tar", {"packed.tar"}),
    ],
)
def test_a_path_fetches_its_model_whole_and_nothing_else(hub, repository, path, files):
    assert hub.read(f"{repository}/{path}") == LEGACY
    assert fetched(hub) == files


def test_an_onnx_model_comes_with_its_yml(hub, repository):
    assert hub.read(f"{repository}/exported") == "onnx [1.5, -2.0] inference.yml"
    assert fetched(hub) == {"exported/inference.onnx", "exported/inference.yml"}


def test_weights_may_have_an_address_too(hub, repository):
    assert hub.read(f"{repository}/two/a", f"{repository}/named/params") == LEGACY
    assert fetched(hub) == {"two/a.pdmodel", "named/params"}


@pytest.mark.parametrize(
    ("written", "revision"),
    [
        ("v2", "v2"),
        ("refs/pr/1", "refs/pr/1"),
        ("refs%2Fpr%2F1", "refs/pr/1"),
        ("refs/convert/paddle", "refs/convert/paddle"),
        ("team%2Fbranch", "team/branch"),
    ],
)
def test_revisions(hub, repository, written, revision):
    assert hub.read(f"{repository}@{written}/old") == LEGACY
    named = {unquote(path.split("/")[4]) for path in hub.asked if "/resolve/" in path}
    assert named == {revision, COMMIT}  # The first file fixes the commit for the rest.
    assert hub.read(f"{repository}@{written}").startswith("pir")


def test_what_names_no_one_model_downloads_nothing(hub, repository):
    assert "holds 2 models (a.pdmodel, b.pdmodel). Name one." in hub.read(f"{repository}/two")
    assert hub.read(f"{repository}/new").startswith(f"no model at {repository}/new")
    assert hub.read("hf://owner/absent").startswith("cannot download hf://owner/absent")
    assert fetched(hub) == set()


def test_the_cache_serves_without_the_hub(hub, repository):
    addresses = [f"{repository}/fluid", f"{repository}@refs/pr/1/old/inference"]
    assert list(map(hub.read, addresses)) == [LEGACY] * 2
    hub.asked.clear()
    with client(hub.server_port, hub.home, HF_HUB_OFFLINE="1") as read:
        assert list(map(read, addresses)) == [LEGACY] * 2
        assert read("hf://owner/model-unseen").startswith("cannot download")
    assert hub.asked == []


@pytest.mark.parametrize("address", ["hf://", "hf://name", "hf://owner/name/../other"])
def test_a_malformed_address(address):
    with pytest.raises(InputError, match="expected hf://owner/name"):
        read_model(address)


def test_names_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UnsupportedError, match="pip install huggingface_hub"):
        read_model("hf://owner/name")
