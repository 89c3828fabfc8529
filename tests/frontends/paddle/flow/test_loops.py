"""What loops and branches carry, what they know of it, and when they refuse."""

import _thread
import threading
from contextlib import ExitStack

import numpy as np
import pytest

import oarlock
from frontends.paddle.flow.programs import Writer
from oarlock.core.ops.control import If, Loop
from oarlock.frontends.paddle.driver import lower


@pytest.fixture
def w():
    writer = Writer()
    writer.input("x", [-1, 3])
    writer.input("n", [1], "int64")
    return writer


def nodes(w, output, kind):
    graph = lower(w.program(output), {"x": (2, 3), "n": (1,)}).graph
    return [node for node in graph.walk() if isinstance(node.op, kind)]


def is_positive(w, name):
    return w.op("greater_than", {"X": name, "Y": w.whole(0)})


def test_a_loop_carries_only_what_changes_and_keeps_steady_sizes(w):
    growing, steady, unused, unchanged = (w.scale("x") for _ in range(4))
    with w.repeat("n"):
        w.assign(w.op("concat", {"X": f"{growing} {steady}"}, axis=0), growing)
        w.assign(w.op("elementwise_add", {"X": steady, "Y": unchanged}), steady)
        w.assign(w.scale(unused, 2), unused)
        w.assign(w.assign(unchanged, w.variable()), unchanged)
    (loop,) = nodes(w, growing, Loop)
    carried = sorted(str(value.type) for value in loop.regions[0].inputs)
    assert carried == ["float32[2, 3]", "float32[?, 3]", "int64[1]"]


def test_a_size_that_changes_late_is_still_found(w, engine):
    """It takes three iterations for the longer tensor to reach `last`."""
    first, middle, last = (w.scale(w.weight([[1, 2, 3]])) for _ in range(3))
    with w.repeat("n"):
        w.assign(middle, last)
        w.assign(first, middle)
        w.assign("x", first)
    run = w.runner(engine, w.op("shape", {"Input": last}))
    assert [run(x=np.ones((5, 3)), n=[n])[0][0] for n in range(5)] == [1, 1, 1, 5, 5]


def test_both_sides_of_a_branch_keep_the_sizes_they_share(w):
    result = w.scale("x")
    with w.when(is_positive(w, "n")):
        w.assign(w.op("concat", {"X": "x x"}, axis=1), result)
    (choice,) = nodes(w, result, If)
    assert [value.shape for value in choice.outputs] == [(2, None)]


def test_nested_loops_are_not_lowered_exponentially_often(w, monkeypatch):
    rows = w.scale("x")
    with ExitStack() as stack:
        for _ in range(16):
            stack.enter_context(w.repeat("n"))
        w.assign(w.op("concat", {"X": f"{rows} x"}, axis=0), rows)
    monkeypatch.setenv("OARLOCK_MAX_OPS", "5000")  # two passes a level would be 65,536 blocks
    assert w.runner("reference", rows)(x=np.ones((2, 3)), n=[1])[0].shape == (4, 3)


def test_a_variable_may_change_rank_and_dtype_in_the_first_iteration(w, engine):
    total = w.op("fill_constant", {}, shape=[1], dtype=2, value=1.0)
    with w.repeat("n"):
        w.assign(
            w.op("elementwise_add", {"X": "x", "Y": w.op("cast", {"X": total}, out_dtype=5)}), total
        )
    assert w.runner(engine, total)(x=[[1, 2, 3]], n=[3])[0].tolist() == [[4, 7, 10]]


def test_a_blocks_own_variable_hides_the_outer_one(w, engine):
    outer = w.scale("x")
    with w.repeat("n"):
        w.assign(w.scale("x", 100), w.variable(outer))
    assert w.runner(engine, outer)(x=[[1, 2, 3]], n=[2])[0].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_variable_that_this_run_did_not_write_is_an_error(w, in_loop, engine):
    w.variable("late")
    with w.repeat("n") if in_loop else w.when(is_positive(w, "n")):
        w.assign(w.scale("x", 2), "late")
    run = w.runner(engine, w.scale("late"))
    assert run(x=[[1, 2, 3]], n=[1])[0].tolist() == [[2, 4, 6]]
    with pytest.raises(oarlock.OarlockError, match="late has no value"):
        run(x=[[1, 2, 3]], n=[0])


def test_an_assertion_inside_a_loop_stops_the_run(w, engine):
    with w.repeat("n") as iteration:
        w.op("assert", {"Cond": w.op("less_than", {"X": iteration, "Y": w.whole(2)})}, {})
    run = w.runner(engine, w.scale("x", 2))
    assert run(x=[[1, 2, 3]], n=[2])[0].tolist() == [[2, 4, 6]]
    with pytest.raises(oarlock.OarlockError, match="assertion failed"):
        run(x=[[1, 2, 3]], n=[3])


def test_every_run_starts_from_the_saved_weights(w, engine):
    counter = w.weight([10])
    with w.repeat("n"):
        w.op("increment", {"X": counter}, {"Out": counter})
    run = w.runner(engine, w.op("elementwise_add", {"X": "x", "Y": counter}))
    assert [run(x=[[1, 2, 3]], n=[2])[0].tolist() for _ in range(2)] == [[[13, 14, 15]]] * 2


@pytest.mark.parametrize(
    ("index", "message"),
    [(3, "index 3 is out of range"), (-1, "index -1 is out of range"), (1, "nothing was written")],
)
def test_reading_outside_a_tensor_array_is_an_error(w, index, message, engine):
    array = w.variable(kind="array")
    w.op("write_to_array", {"X": "x", "I": w.whole(2)}, {"Out": array})
    run = w.runner(engine, w.op("read_from_array", {"X": array, "I": "n"}))
    assert run(x=[[1, 2, 3]], n=[2])[0].tolist() == [[1, 2, 3]]
    with pytest.raises(oarlock.OarlockError, match=message):
        run(x=[[1, 2, 3]], n=[index])


def test_a_tensor_array_is_refused_where_a_tensor_belongs(w):
    w.op("write_to_array", {"X": "x", "I": "n"}, {"Out": w.variable("rows", "array")})
    with pytest.raises(oarlock.OarlockError, match="rows is a tensor array"):
        w.runner("reference", w.scale("rows"))


def test_a_selection_out_of_range_is_an_error(w, engine):
    run = w.runner(engine, w.op("select_input", {"X": f"x {w.scale('x', 2)}", "Mask": "n"}))
    with pytest.raises(oarlock.OarlockError, match="out of range for 2 choices"):
        run(x=[[1, 2, 3]], n=[2])


def test_an_endless_loop_stops_at_ctrl_c_and_at_a_timeout(w, engine):
    total = w.scale("x")
    with w.repeat("n"):
        w.assign(w.op("tanh", {"X": total}), total)
    predictor = w.model(total).compile(engine=engine)
    predictor.run({"x": [[1, 2, 3]], "n": [2]})
    endless = {"x": [[1, 2, 3]], "n": [2**62]}
    with pytest.raises(oarlock.OarlockError, match="timeout"):
        predictor.run(endless, timeout=0.05)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        predictor.run(endless, timeout=20)
    assert predictor.run({"x": [[1, 2, 3]], "n": [0]})[0].tolist() == [[1, 2, 3]]
