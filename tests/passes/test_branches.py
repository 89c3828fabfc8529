"""Convolutions of one image that are added up become one."""

import numpy as np
import pytest

from engines.native.agreement import noise
from oarlock.core.interpreter import Interpreter
from oarlock.core.ops.conv import Conv
from oarlock.passes.branches import merge_branches
from writers.onnx.graphs import graph_of


def conv(g, x, window, pads=None, stride=1, dilation=1, groups=1, filters=6):
    pads = pads or tuple((taps // 2 * dilation,) * 2 for taps in window)
    weight = g.constant(noise(filters, 6 // groups, *window))
    op = Conv((stride,) * 2, pads, (dilation,) * 2, groups)
    return g.emit(op, x, weight, g.constant(noise(filters, seed=window[0])))


def normed(g, x):
    return g.add(g.mul(x, g.constant(noise(6, 1, 1))), g.constant(noise(6, 1, 1, seed=1)))


def shared(g, x):
    y = conv(g, x, (3, 3))
    return g.mul(g.add(y, conv(g, x, (3, 3), dilation=2)), y)


CASES = {
    "repvgg": (lambda g, x: g.add(g.add(normed(g, x), conv(g, x, (3, 3))), conv(g, x, (1, 1))), 1),
    "strided": (lambda g, x: g.add(conv(g, x, (1, 1), stride=2), conv(g, x, (5, 5), stride=2)), 1),
    "depthwise": (lambda g, x: g.add(conv(g, x, (3, 3), groups=6), x), 1),
    "grouped": (lambda g, x: g.add(conv(g, x, (3, 3), groups=2), normed(g, x)), 1),
    "strips": (lambda g, x: g.add(conv(g, x, (7, 7)), conv(g, x, (1, 7))), 1),
    "dilated": (lambda g, x: g.add(conv(g, x, (3, 3), dilation=2), conv(g, x, (1, 1))), 1),
    "uneven": (lambda g, x: g.add(conv(g, x, (3, 3), ((2, 0), (0, 2))), conv(g, x, (1, 1))), 1),
    "crossed": (lambda g, x: g.add(conv(g, x, (7, 1)), conv(g, x, (1, 7))), 2),
    "shifted": (lambda g, x: g.add(conv(g, x, (3, 3), ((2, 0), (1, 1))), conv(g, x, (3, 3))), 2),
    "other groups": (lambda g, x: g.add(conv(g, x, (3, 3), groups=2), conv(g, x, (1, 1))), 2),
    "broadcast": (lambda g, x: g.add(conv(g, x, (3, 3)), conv(g, x, (1, 1), filters=1)), 2),
    "shared": (shared, 2),
}


@pytest.mark.parametrize("name", CASES)
def test_merging_keeps_the_meaning(name):
    (build, left), sample = CASES[name], [noise(2, 6, 11, 8)]
    graph = graph_of(lambda g, x: build(g, g.reshape(x, [0, 6, 0, 0])), sample)
    (expected,) = Interpreter(graph).run(sample)
    merge_branches(graph)
    assert sum(isinstance(node.op, Conv) for node in graph.nodes) == left
    assert left > 1 or len(graph.nodes) == 2
    np.testing.assert_allclose(Interpreter(graph).run(sample)[0], expected, atol=1e-4)
