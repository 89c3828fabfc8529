"""`register_op`, against a C++ op that real Paddle ran: tools/recording/cases/custom.cc."""

import numpy as np
import pytest

import oarlock
from differential.replay import feed, model_folder, replay
from oarlock.frontends.paddle import registry
from recording import archive

SLOTS = {"inputs": ["X", "Terms@VECTOR", "Bias@OPTIONAL"], "outputs": ["Out", "Count"]}


def blend(x, terms, bias, gain, signs):
    x *= gain  # The arguments are the function's own.
    x += sum(sign * term for sign, term in zip(signs, terms)) + (0 if bias is None else bias)
    return x, np.int64([x.size])


@pytest.fixture(params=["2.6", "3.3"])
def recording(request, monkeypatch):
    monkeypatch.setattr(registry, "_CUSTOM", {})
    return archive.read(archive.path_of("custom", request.param))["blend"]


def load(recording):
    with model_folder(recording) as folder:
        return oarlock.load(folder)


@pytest.mark.parametrize("engine", ["reference", "native"])
def test_agrees_with_the_compiled_op(recording, engine):
    oarlock.register_op("blend", blend, **SLOTS)
    replay(recording, lambda model: model.compile(engine=engine).run)


def test_is_unsupported_until_registered(recording):
    with pytest.raises(oarlock.OarlockError, match=r"blend \(2\)"):
        load(recording)


def test_an_attribute_that_the_function_lacks_is_refused(recording):
    oarlock.register_op("blend", lambda x, terms, bias, gain: (x, x), **SLOTS)
    with pytest.raises(oarlock.OarlockError, match="signs"):
        load(recording)


def test_an_input_that_was_left_out_is_refused(recording):
    oarlock.register_op(
        "blend", lambda x, terms, **_: (x, x), inputs=SLOTS["inputs"][:2], outputs=SLOTS["outputs"]
    )
    with pytest.raises(oarlock.OarlockError, match=r"input \S+ is not supported"):
        load(recording)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, *_, **__: x, "expected 2 results, got 1"),
        (lambda x, *_, **__: (x.astype(float), np.int64([1])), "gave float64.*expected float32"),
        (
            lambda x, *_, **__: (x[0], np.int64([1])),
            r"gave float32\[4\], expected float32\[\?, \?\]",
        ),
    ],
)
def test_results_are_held_to_the_model(recording, function, message):
    oarlock.register_op("blend", function, **SLOTS)
    with pytest.raises(oarlock.OarlockError, match=message):
        load(recording).run(feed(recording.samples[0]))


def test_export_names_the_op(recording):
    oarlock.register_op("blend", blend, **SLOTS)
    with pytest.raises(oarlock.OarlockError, match="blend has no ONNX form"):
        load(recording).to_onnx()


def test_a_built_in_op_stays():
    with pytest.raises(oarlock.OarlockError, match="relu is a built-in op"):
        oarlock.register_op("relu", np.abs)
