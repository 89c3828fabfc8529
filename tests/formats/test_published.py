"""Models by name, from a mock hub."""

import subprocess
import sys

import pytest

from formats import mock_hub
from formats.writer import JSON, PARAMS
from oarlock.formats.read import read_model

pytest.importorskip("huggingface_hub")
FILES = {"inference.json": JSON, "inference.pdiparams": PARAMS, "inference.yml": b"a: 1"}
READ = """
import sys
from oarlock.formats.read import read_model
read = read_model(sys.argv[1])
print(read.weights["w"].tolist(), *read.side_files, "httpx" in str(list(sys.modules)))
"""


@pytest.fixture
def hub(tmp_path):
    files = FILES | {"README.md": b"", "model.safetensors": b"not to be fetched"}
    with mock_hub.serving({"PaddlePaddle/ResNet50": files}) as server:

        def read(name="ResNet50", **variables):
            settings = mock_hub.environment(server.server_port, tmp_path / "home", **variables)
            command = [sys.executable, "-c", READ, name]
            done = subprocess.run(command, env=settings, cwd=tmp_path, capture_output=True)
            return (done.stdout or done.stderr).decode()

        server.read, server.files = read, files
        yield server


def test_it_is_fetched_once_and_then_needs_no_hub(hub):
    assert hub.read("resnet50").startswith("[1.5, -2.0] inference.yml")
    assert {path.rpartition("/")[2] for path in hub.asked if "/resolve/" in path} == FILES.keys()
    hub.asked.clear()
    assert (hub.read().strip(), hub.asked) == ("[1.5, -2.0] inference.yml False", [])


@pytest.mark.parametrize("name", ["inference.yml", "inference.pdiparams"])
def test_a_broken_download_is_not_taken_for_the_model(hub, name):
    hub.files[name] = None
    assert "cannot download ResNet50" in hub.read()
    hub.files[name] = FILES[name]
    assert hub.read().startswith("[1.5, -2.0] inference.yml")


def test_a_model_with_no_configuration_is_fetched_once_too(hub):
    del hub.files["inference.yml"]
    hub.read()
    assert hub.read(HF_HUB_OFFLINE="1").strip() == "[1.5, -2.0] False"


def test_offline_it_says_what_to_get_and_where_to_put_it(hub, tmp_path):
    message = hub.read(HF_HUB_OFFLINE="1")
    assert "get inference.json, inference.pdiparams and inference.yml" in message
    assert f"{hub.server_port}/PaddlePaddle/ResNet50" in message
    assert f"in the folder {tmp_path / 'ResNet50'}" in message


def test_a_folder_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    (tmp_path / "ResNet50").mkdir()
    for name, content in FILES.items():
        (tmp_path / "ResNet50" / name).write_bytes(content)
    assert read_model("ResNet50").weights["w"].tolist() == [1.5, -2.0]
