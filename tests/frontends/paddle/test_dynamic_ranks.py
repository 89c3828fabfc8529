"""A dynamic axis costs a branch only where both of its ranks can go on."""

import numpy as np
import pytest

import oarlock
from frontends.paddle.flow.programs import Writer
from oarlock.frontends.paddle.driver import lower

ROW, ROWS = np.float32([[[1, 2, 3]]]), np.float32([[[1, 2, 3], [4, 5, 6]]])


def squeezed():
    w = Writer((2, 6, 2))
    return w, w.op("squeeze2", {"X": w.input("x", [1, -1, 3])}, axes=[1])


def test_an_op_that_fits_one_rank_settles_it():
    w, y = squeezed()
    result = w.op("transpose2", {"X": y}, axis=[1, 0])
    assert [node.op.name for node in lower(w.program(result)).graph.walk()] == [
        "squeeze",
        "transpose",
    ]
    with pytest.raises(oarlock.OarlockError, match="expected size 1"):
        w.model(result).run({"x": ROWS})


@pytest.mark.parametrize("engine", ["reference", "native"])
def test_the_rank_that_fits_may_be_the_higher_one(engine):
    w, y = squeezed()
    run = w.runner(engine, w.op("transpose2", {"X": y}, axis=[0, 2, 1]))
    assert run(x=ROWS)[0].tolist() == [[[1, 4], [2, 5], [3, 6]]]
    with pytest.raises(oarlock.OarlockError, match="rank 3"):
        run(x=ROW)


def test_a_long_chain_grows_by_a_branch_for_each_op():
    w, y = squeezed()
    for _ in range(30):
        y = w.op("cumsum", {"X": y}, axis=0)
    graph = lower(w.program(y)).graph
    assert sum(node.op.name == "if" for node in graph.walk()) == 30
    assert [w.model(y).run({"x": x})[0].shape for x in (ROW, ROWS)] == [(1, 3), (1, 2, 3)]


def test_a_rank_that_a_loop_loses_track_of_is_the_lowest():
    w, y = squeezed()
    with w.repeat(w.whole(2)):
        w.assign(w.op("cumsum", {"X": y}, axis=1), y)
    run = w.runner("reference", y)
    assert run(x=ROW)[0].tolist() == [[1, 4, 10]]
    with pytest.raises(oarlock.OarlockError, match="expected size 1"):
        run(x=ROWS)
