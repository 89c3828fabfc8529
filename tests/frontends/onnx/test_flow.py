"""Branches, loops and sequences."""

import numpy as np
import pytest

import oarlock
from frontends.onnx.models import assert_agrees, assert_gives, load, noise, parse, runtime_results
from oarlock.errors import LimitError

GROWING = """(float[n] x, int64 most, float limit) => (float[m] y, float[k] sums) {{
    going = Constant<value=bool {{1}}>()
    y, sums = Loop<body=turn (int64 i, bool c, float[?] so_far)
                        => (bool on, float[?] more, float sum) {{
        step = Cast<to=1>(i)
        raised = Add(x, step)
        more = Concat<axis=0>(so_far, raised)
        sum = ReduceSum<keepdims=0>(more)
        on = Less(sum, limit)
    }}>({}, x)
}}"""


def growing_inputs(most, limit):
    return {"x": np.ones(2, "float32"), "most": np.array(most), "limit": np.array(limit, "float32")}


def test_a_loop_ends_by_its_count_or_its_condition():
    model = parse(GROWING.format("most, going"))
    assert_agrees(model, growing_inputs(3, 99), growing_inputs(9, 7))
    assert_gives(model, growing_inputs(0, 99), [[1, 1], np.zeros(0)])


def test_without_a_first_condition_only_the_count_ends_a_loop():
    model = parse(GROWING.format('most, ""'))
    assert_gives(model, growing_inputs(2, 0), [[1, 1, 1, 1, 2, 2], [4, 8]])


@pytest.mark.parametrize(("declared", "dims"), [("2,3", (0, 2, 3)), ("a,3", (0, 0, 3))])
def test_a_loop_of_no_iterations_keeps_the_declared_dims_of_its_scan_output(declared, dims):
    model = parse(
        f"""(float[a,b] x, int64 count) => (float[k,a,b] y) {{
            y = Loop<body=turn (int64 i, bool c) => (bool on, float[{declared}] member) {{
                on = Identity(c)
                member = Neg(x)
            }}>(count, "")
        }}"""
    )
    inputs = {"x": noise(2, 3), "count": np.array(0)}
    assert_gives(model, inputs, [np.zeros(dims)])
    assert_agrees(model, inputs, inputs | {"count": np.array(2)})


def test_a_timeout_ends_an_endless_loop():
    with pytest.raises(LimitError, match="timeout"):
        load(GROWING.format('"", going')).run(growing_inputs(0, np.inf), timeout=0.05)


def test_ops_after_branches_of_two_ranks_serve_both():
    model = parse(
        """(float[n,k] x) => (float[m] y) {
            width = Shape<start=1>(x)
            is_column = Equal(width, one)
            s = If<then_branch=a () => (float[n] u) { u = Squeeze(x, one) },
                   else_branch=b () => (float[n,k] v) { v = Identity(x) }>(is_column)
            shares = Softmax(s)
            turned = Transpose(shares)
            y = Reshape(turned, flat)
        }""",
        one=[1],
        flat=[-1],
    )
    assert_agrees(model, {"x": noise(3, 1)}, {"x": noise(3, 2)})


def test_a_branch_that_cannot_take_its_shapes_fails_only_when_taken():
    model = load(
        """(float[2,3] x, bool c) => (float[?,?] y) {
            y = If<then_branch=a () => (float[?,?] u) { u = MatMul(x, x) },
                   else_branch=b () => (float[?,?] v) { v = Neg(x) }>(c)
        }"""
    )
    assert np.array_equal(model.run({"x": noise(2, 3), "c": False})[0], -noise(2, 3))
    with pytest.raises(oarlock.OarlockError, match=r"MatMul \(u\): cannot multiply"):
        model.run({"x": noise(2, 3), "c": True})


def test_sequences_are_edited_at_any_place():
    model = parse(
        """(float[n,2] x, int64 at, int64 gone) => (float[m,2] y, float[k,2] z, int64 count) {
            rows = SplitToSequence<keepdims=0>(x)
            last = SequenceAt(rows, minus_one)
            negated = Neg(last)
            longer = SequenceInsert(rows, negated, at)
            shorter = SequenceErase(longer, gone)
            y = ConcatFromSequence<axis=0, new_axis=1>(shorter)
            none = SequenceEmpty()
            one = SequenceInsert(none, x)
            two = SequenceInsert(one, y, minus_one)
            z = ConcatFromSequence<axis=0>(two)
            count = SequenceLength(longer)
        }""",
        minus_one=np.int64(-1),
    )
    for at, gone in (0, 1), (4, 0), (-2, -1):
        inputs = {"x": noise(4, 2), "at": np.array(at), "gone": np.array(gone)}
        assert_gives(model, inputs, runtime_results(model, inputs))
    with pytest.raises(oarlock.OarlockError, match="position is out of range"):
        oarlock.load(model.SerializeToString()).run(inputs | {"at": 5})


def test_a_loop_fills_a_sequence_that_starts_empty():
    model = parse(
        """(float[n] x, int64 most) => (float[a,b] y) {
            none = SequenceEmpty()
            all = Loop<body=turn (int64 i, bool c, seq(float) items) => (bool on, seq(float) more) {
                step = Cast<to=1>(i)
                scaled = Mul(x, step)
                more = SequenceInsert(items, scaled)
                on = Identity(c)
            }>(most, "", none)
            stacked = ConcatFromSequence<axis=0, new_axis=1>(all)
            y = Transpose(stacked)
        }"""
    )
    assert_agrees(model, {"x": noise(2), "most": np.array(3)})
