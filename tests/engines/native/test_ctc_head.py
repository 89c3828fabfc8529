"""A recognizer's head, fused with greedy decoding, against a softmax in float64."""

import numpy as np
import pytest

from engines.native.agreement import kernels, native, noise
from oarlock.core.ops.ctc import GreedyCtc
from oarlock.core.ops.reduction import Softmax


def decoded(g, logits):
    return g.emit_all(GreedyCtc(), g.emit(Softmax(logits.rank - 1), logits))


def check(engine, x, logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    probabilities = powers / powers.sum(-1, keepdims=True)
    scores, classes, spaces = engine.run([x])
    np.testing.assert_array_equal(classes, logits.argmax(-1))
    np.testing.assert_allclose(scores, probabilities.max(-1), rtol=1e-4)
    np.testing.assert_allclose(spaces, probabilities[..., -1], rtol=1e-4, atol=1e-30)


@pytest.mark.usefixtures("every_vector_shape", "guard_pages")
@pytest.mark.parametrize("classes", [5, 1537, 4000])
def test_it_gives_the_softmaxs_best_class_and_last(classes):
    weight, bias = noise(24, classes), noise(classes)

    def build(g, x):
        return decoded(g, g.add(g.matmul(x, g.constant(weight)), g.constant(bias)))

    engine = native(build, [noise(1, 1, 24)], threads=2)
    # From a flat distribution to one in which most blocks are negligible.
    for x in noise(1, 1, 24) / 100, noise(2, 37, 24), noise(1, 90, 24) * 8:
        check(engine, x, x.astype(np.float64) @ weight + bias)
    assert "running softmax" in " ".join(kernels(engine, [x]))


def test_a_tie_goes_to_the_first_class():
    weight = np.zeros((2, 4000), np.float32)
    weight[0, [20, 21, 70, 3000]] = weight[1, [1600, 3999]] = 5
    x = np.float32([[[1, 0], [0, 1], [0, 0]]])
    engine = native(lambda g, x: decoded(g, g.matmul(x, g.constant(weight))), [x])
    assert engine.run([x])[1].tolist() == [[20, 1600, 0]]


@pytest.mark.parametrize("place", [0, 2000, 3999])
def test_a_nan_in_any_block_reaches_the_score(place):
    weight, x = noise(8, 4000) * 30, noise(1, 6, 8)
    weight[3, place] = np.nan
    engine = native(lambda g, x: decoded(g, g.matmul(x, g.constant(weight))), [x])
    assert np.isnan(engine.run([x])[0]).all()


def test_masked_classes_count_for_nothing():
    weight, bias, x = noise(8, 4000), np.zeros(4000, np.float32), noise(1, 6, 8)
    bias[:3500] = -np.inf

    def build(g, x):
        return decoded(g, g.add(g.matmul(x, g.constant(weight)), g.constant(bias)))

    check(native(build, [x]), x, x.astype(np.float64) @ weight + bias)
