"""An ONNX operand of dynamic rank takes the same path as one that Paddle's `squeeze` makes."""

import numpy as np
import pytest

import oarlock
from frontends.onnx.models import assert_agrees, load, noise, parse

# y is [2, 3] or [6]. Each branch fixes its sizes, so each rank has known ones.
TWO_RANKS = """
    y = If(flag) <
        then_branch = a () => (float[] p) { p = Identity(x) },
        else_branch = b () => (float[] q) {
            flat = Constant<value_ints = [6]>()
            q = Reshape(x, flat)
        }
    >
"""
X = noise(2, 3)


def graph(body):
    return f"(float[2, 3] x, bool flag) => (float[] z) {{ {TWO_RANKS} {body} }}"


@pytest.mark.parametrize("engine", ["reference", "native"])
def test_a_rank_that_an_op_cannot_take_fails_only_the_runs_that_have_it(engine):
    run = load(graph("z = Transpose<perm = [1, 0]>(y)")).compile(engine).run
    np.testing.assert_array_equal(run({"x": X, "flag": np.array(True)})[0], X.T)
    with pytest.raises(oarlock.OarlockError, match=r"Transpose.*rank 2"):
        run({"x": X, "flag": np.array(False)})


def test_an_op_that_takes_none_of_the_ranks_fails_to_load():
    with pytest.raises(oarlock.OarlockError, match=r"Softmax.*axis 2 is out of range"):
        load(graph("z = Softmax<axis = 2>(y)"))


def test_the_sizes_known_for_each_rank_widen_in_a_loop():
    loop = """
        count = Constant<value = int64 {2}>()
        z = Loop(count, , y) <body = grow (int64 i, bool go, float[] v) => (bool on, float[] w) {
            on = Identity(go)
            w = Concat<axis = 0>(v, v)
        }>
    """
    assert_agrees(parse(graph(loop)), *({"x": X, "flag": np.array(flag)} for flag in (True, False)))
