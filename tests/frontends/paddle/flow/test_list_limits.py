"""Tensor arrays are held to the limits on memory, and grow without being copied."""

import tracemalloc

import numpy as np
import pytest

from frontends.paddle.flow.programs import Writer
from oarlock.core.ops.lists import EmptyList, ListGet, ListLength, ListSet
from oarlock.errors import LimitError

LIMITS = ["OARLOCK_MAX_TENSOR_BYTES", "OARLOCK_MAX_MEMORY_BYTES"]
ROW = np.ones((1, 2500), "float32")  # 10,000 bytes


def collector(engine, *, stacks=False, overwrites=False, first_row_only=False):
    """A loop of n iterations that lists 2x, and gives the list's length or its members stacked."""
    w = Writer()
    x, iterations = w.input("x", [-1, -1]), w.input("n", [1], "int64")
    items = w.variable(kind="array")
    with w.repeat(iterations) as iteration:
        w.assign(w.scale(x, -1), x)
        member = w.scale(x, 2)
        if first_row_only:
            member = w.op("slice", {"Input": member}, axes=[0], starts=[0], ends=[1])
        place = w.whole(0) if overwrites else iteration
        w.op("write_to_array", {"X": member, "I": place}, {"Out": items})
    if stacks:
        result = w.op("tensor_array_to_tensor", {"X": items}, axis=0, use_stack=True)
    else:
        result = w.op("lod_array_length", {"X": items})
    return w.runner(engine, result)


@pytest.mark.parametrize("variable", LIMITS)
@pytest.mark.parametrize("stacks", [False, True])
def test_a_growing_list_stops_at_the_limit(engine, variable, stacks, monkeypatch):
    run = collector(engine, stacks=stacks)
    monkeypatch.setenv(variable, "1000000")
    assert run(x=ROW, n=[30])[0].size == (30 * ROW.size if stacks else 1)
    with pytest.raises(LimitError, match=f"a tensor array: 1,0[01].*{variable}"):
        run(x=ROW, n=[500])


def test_a_join_needs_room_for_the_list_and_its_copy(engine, monkeypatch):
    run = collector(engine, stacks=True)
    monkeypatch.setenv("OARLOCK_MAX_MEMORY_BYTES", "1000000")
    with pytest.raises(LimitError, match="OARLOCK_MAX_MEMORY_BYTES"):
        run(x=ROW, n=[70])


def test_empty_members_take_memory_too(engine, monkeypatch):
    run = collector(engine)
    monkeypatch.setenv("OARLOCK_MAX_MEMORY_BYTES", "100000")
    with pytest.raises(LimitError, match="a tensor array"):
        run(x=ROW[:0], n=[2000])


@pytest.mark.parametrize("variable", LIMITS)
def test_a_replaced_member_stops_counting(engine, variable, monkeypatch):
    run = collector(engine, overwrites=True)
    monkeypatch.setenv(variable, "1000000")
    assert run(x=ROW, n=[500])[0].tolist() == [1]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_small_member_does_not_keep_its_large_source(engine):
    run, x = collector(engine, first_row_only=True), np.ones((10_000, 25), "float32")
    run(x=x, n=[2])
    assert peak_bytes(lambda: run(x=x, n=[50])) < 10 * x.nbytes


def test_an_append_does_not_copy_the_list():
    items = EmptyList(ROW.dtype, None).compute()
    items = ListSet().compute(items, ROW, np.int64(100_000))

    def append_ten(grown=items):
        for _ in range(10):
            grown = ListSet().compute(grown, ROW)

    # The store may be moved once as it grows; a copy for each append would hold two at a time.
    assert peak_bytes(append_ten) < 1.5 * 8 * 100_000


def test_lists_grown_from_one_list_stay_apart():
    def members(items):
        count = ListLength().compute(items)
        return [ListGet().compute(items, np.int64(i)).item() for i in range(count)]

    put = ListSet().compute
    stem = put(EmptyList(ROW.dtype, None).compute(), np.array(1))
    left, right = put(stem, np.array(2)), put(stem, np.array(3))
    changed = put(left, np.array(4), np.int64(0))
    assert list(map(members, (stem, left, right, changed))) == [[1], [1, 2], [1, 3], [4, 2]]


def test_coordinates_are_held_to_the_limit_too(engine, monkeypatch):
    w = Writer()
    run = w.runner(engine, w.op("where_index", {"Condition": w.input("x", [-1, -1], "bool")}))
    monkeypatch.setenv("OARLOCK_MAX_TENSOR_BYTES", "1000000")
    with pytest.raises(LimitError, match="1,600,000 bytes"):
        run(x=np.ones((1000, 100), bool))
