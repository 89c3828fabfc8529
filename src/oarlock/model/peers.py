"""Runs a written file on another runtime, in a process of its own, since some of them crash."""

from __future__ import annotations

import importlib
import importlib.util
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from oarlock.core.types import Array
from oarlock.errors import InputError, OperandError

Feed = dict[str, Array]


def _on_openvino(path: str, feed: Feed | None, outputs: Sequence[str]) -> list[Array]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would call home.
    core = importlib.import_module("openvino").Core()
    compiled = core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    if feed is None:
        return []
    used = {name for port in compiled.inputs for name in port.names}
    return list(compiled({name: x for name, x in feed.items() if name in used}).to_tuple())


def _on_opencv(path: str, feed: Feed | None, outputs: Sequence[str]) -> list[Array]:
    net = importlib.import_module("cv2").dnn.readNetFromONNX(path)
    if feed is None:
        return []
    for name, array in feed.items():
        net.setInput(array, name)
    return list(net.forward(list(outputs)))


class Peer(NamedTuple):
    title: str
    module: str
    run: Callable[[str, Feed | None, Sequence[str]], list[Array]]
    reads_pdmodel: bool
    keeps_types: bool  # OpenCV 4 has only float tensors, of two axes or more

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.module) is not None


PEERS = {
    "openvino": Peer("OpenVINO", "openvino", _on_openvino, True, True),
    "opencv": Peer("OpenCV", "cv2", _on_opencv, False, False),
}


def check_peers(names: Sequence[str], is_pdmodel: bool) -> None:
    for name in names:
        if name not in PEERS:
            raise InputError(f"a file can be verified on {' or '.join(PEERS)}, not on {name!r}")
        if is_pdmodel and not PEERS[name].reads_pdmodel:
            raise InputError(f"{PEERS[name].title} does not read .pdmodel files")


def run_on(name: str, path: Path, feed: Feed | None, outputs: Sequence[str]) -> list[Array]:
    """With no `feed`, the file is only loaded."""
    answer = path.with_name("answer.pickle")  # Runtimes print what they like to the other streams.
    request = pickle.dumps((name, str(path), feed, outputs, str(answer)))
    done = subprocess.run([sys.executable, "-m", __name__], input=request, capture_output=True)
    if done.returncode:
        raise OperandError(f"{PEERS[name].title} crashed, with the exit status {done.returncode}")
    results: list[Array] | str = pickle.loads(answer.read_bytes())
    answer.unlink()
    if isinstance(results, str):
        raise OperandError(f"{PEERS[name].title}: {results}")
    return results


def _serve() -> None:
    name, path, feed, outputs, answer = pickle.load(sys.stdin.buffer)
    results: list[Array] | str
    try:
        results = PEERS[name].run(path, feed, outputs)
    except Exception as error:  # Their errors share no base class.
        results = " ".join(str(error).split())[-400:]
    Path(answer).write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    _serve()
