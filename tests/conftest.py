"""Settings for the whole suite."""

import os
import re
import signal

import pytest

from releases import is_older

pytest_plugins = ["commands"]

# What ONNX Runtime 1.23, the last for Python 3.10, gets wrong in files that 1.32 runs rightly.
OLD_RUNTIME_FAULTS = {
    r"test_function\[erf-": "Erf turns NaN into 1",
    r"test_function\[prelu-": "PRelu multiplies 0 by an infinite slope",
    r"-topk_nan-|test_sorting_at_opset_9_keeps": "TopK ranks NaN otherwise",
    r"test_a_layer_norm_far_from_zero": "LayerNormalization subtracts two large sums",
    r"-lod_passes_one_level-(lowest|newest)": "LayerNormalization subtracts two large sums",
    r"-reshape_no_rows-newest": "its optimizer drops allowzero",
    r"squeezing-.*-(one_after_another|ranked_ops|several_operands)-lowest": (
        "its optimizer fails to join a computed Reshape with a constant one"
    ),
    r"test_pooling.*SAME_UPPER.*count_include_pad": "AveragePool miscounts automatic padding",
}
OLD_RUNTIME_ABORTS = {r"test_recurrent_layers.*Affine": "RNN aborts on these activations"}
OLD_ONNX_LACKS = {r"test_onnx_rms_norm|test_a_stash_type_": "opset 23 is unknown"}
# The recordings are Pillow 13's. PaddleX calls Pillow too, so its results would move likewise.
OLD_PILLOW_DIFFERENCES = {r"test_preparing\[formula-[17]\]": "a narrow image is rounded otherwise"}


def pytest_collection_modifyitems(items):
    if is_older("onnxruntime", (1, 32)):
        on_runtime = [item for item in items if re.search("onnx", item.nodeid)]
        expect_failures(on_runtime, "ONNX Runtime", OLD_RUNTIME_FAULTS)
        expect_failures(on_runtime, "ONNX Runtime", OLD_RUNTIME_ABORTS, run=False)
    if is_older("onnx", (1, 18)):
        expect_failures(items, "onnx", OLD_ONNX_LACKS, run=False)
    if is_older("pillow", (13, 0)):
        expect_failures(items, "Pillow", OLD_PILLOW_DIFFERENCES)


def expect_failures(items, package, causes, run=True):
    for pattern, cause in causes.items():
        mark = pytest.mark.xfail(reason=f"in this {package}, {cause}", run=run)
        for item in items:
            if re.search(pattern, item.name):
                item.add_marker(mark)


@pytest.fixture(autouse=True)
def _any_number_of_threads(monkeypatch):
    """So that three threads are three, however few processors run the tests."""
    monkeypatch.setattr("oarlock.engines.native.engine.usable_processors", lambda: 8)


def pytest_configure():
    # Tests patch the engine, and one must not find another's model. Those of the cache turn it on.
    os.environ["OARLOCK_MODEL_CACHE"] = "0"
    # A job that a shell starts in the background ignores Ctrl-C, and so would its children.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
