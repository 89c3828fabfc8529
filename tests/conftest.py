"""Settings for the whole suite."""

import signal
from importlib import metadata

import pytest

# What ONNX Runtime 1.23, the last for Python 3.10, gets wrong in files that 1.32 runs rightly.
OLD_RUNTIME_FAULTS = {
    "test_function[erf-": "Erf turns NaN into 1",
    "test_function[prelu-": "PRelu multiplies 0 by an infinite slope",
    "-topk_nan-": "TopK ranks NaN otherwise",
    "test_a_layer_norm_far_from_zero": "LayerNormalization subtracts two large sums",
    "-lod_passes_one_level-lowest": "LayerNormalization subtracts two large sums",
    "-lod_passes_one_level-newest": "LayerNormalization subtracts two large sums",
    "-reshape_no_rows-newest": "its optimiser drops allowzero",
}


def pytest_collection_modifyitems(items):
    try:
        release = tuple(map(int, metadata.version("onnxruntime").split(".")[:2]))
    except metadata.PackageNotFoundError:
        return
    for item in items if release < (1, 32) else ():
        for part, fault in OLD_RUNTIME_FAULTS.items():
            if part in item.name and ("onnx" in item.nodeid or "export/" in item.nodeid):
                item.add_marker(pytest.mark.xfail(reason=f"in this ONNX Runtime, {fault}"))


@pytest.fixture(autouse=True)
def _any_number_of_threads(monkeypatch):
    """So that three threads are three, however few processors run the tests."""
    monkeypatch.setattr("oarlock.engines.native.engine.usable_processors", lambda: 8)


def pytest_configure():
    # A job that a shell starts in the background ignores Ctrl-C, and so would its children.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
