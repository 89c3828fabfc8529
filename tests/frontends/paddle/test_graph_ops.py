"""Forms of the graph ops that the recorded releases do not write. Values are worked by hand."""

import numpy as np
import pytest

import oarlock
from frontends.paddle.flow.programs import Writer

X = np.float32([[1, -2], [3, -4], [5, -6]])


def sender(**attrs):
    w = Writer((2, 3, 0))
    slots = {name: w.input(name, [-1], "int64") for name in ("Src_index", "Dst_index")}
    return w.model(w.op("graph_send_recv", {"X": w.input("x", [-1, 2]), **slots}, **attrs))


def test_the_older_attributes():
    model = sender(pool_type="MAX", out_size=2)
    (result,) = model.run({"x": X, "Src_index": [0, 2], "Dst_index": [1, 1]})
    assert result.tolist() == [[0, 0], [5, -2]]


@pytest.mark.parametrize("pool", ["SUM", "MEAN", "MAX", "MIN"])
def test_a_graph_with_no_edges(pool):
    none = np.int64([])
    (result,) = sender(reduce_op=pool).run({"x": X, "Src_index": none, "Dst_index": none})
    assert result.tolist() == [[0, 0]] * 3


def test_an_unknown_pool_is_refused():
    with pytest.raises(oarlock.OarlockError, match="reduce_op = 'PROD'"):
        sender(reduce_op="PROD")
