"""Row-wise IfElse against a plain evaluation of each subset of the rows."""

from itertools import count

import numpy as np
import pytest

import oarlock
from frontends.paddle.flow.programs import Writer, ragged

DEPTH = 3


def random_nest(random, depth):
    """A leaf's (factor, bias), or a list of two nests."""
    if depth == 0 or (depth < DEPTH and random.random() < 0.3):
        return tuple(random.uniform(-2, 2, 2))
    return [random_nest(random, depth - 1) for _ in range(2)]


def write_nest(w, nest, x, bits, names):
    if isinstance(nest, tuple):
        # Every row's result depends on which others took the same path.
        mean = w.op("reduce_mean", {"X": x}, dim=[0], keep_dim=True)
        return w.scale(w.op("elementwise_sub", {"X": x, "Y": mean}), *nest)
    first = w.op("slice", {"Input": bits}, axes=[1], starts=[0], ends=[1])
    rest = w.op("slice", {"Input": bits}, axes=[1], starts=[1], ends=[DEPTH + 1])
    sides = [lambda x, bits, inner=inner: [write_nest(w, inner, x, bits, names)] for inner in nest]
    mask = w.op("cast", {"X": first}, out_dtype=0)
    return w.if_else(mask, [x, rest], *sides, [f"merged{next(names)}"])[0]


def evaluate(nest, items, bits):
    """`items` holds an array of rows for each entry of the mask."""
    if isinstance(nest, tuple):
        return [(item - np.concatenate(items).mean(0)) * nest[0] + nest[1] for item in items]
    results = {}
    for inner, taken in zip(nest, (bits[:, 0] == 1, bits[:, 0] == 0)):
        if chosen := np.flatnonzero(taken).tolist():
            results |= zip(chosen, evaluate(inner, [items[n] for n in chosen], bits[taken, 1:]))
    return [results[n] for n in range(len(items))]


@pytest.mark.parametrize("levels", [0, 1])
@pytest.mark.parametrize("seed", range(6))
def test_random_nests_match_a_subset_evaluation(seed, levels, engine):
    random, w = np.random.default_rng(seed), Writer()
    nest = random_nest(random, DEPTH)
    inputs = w.input("x", [-1, 3], levels=levels), w.input("bits", [-1, DEPTH + 1], "int32")
    run = w.runner(engine, write_nest(w, nest, *inputs, count()))
    for share in (0.5, 0.5, 0.5, 0.85, 0.15, 0, 1):
        lengths = random.integers(1, 4 if levels else 2, random.integers(1, 12))
        items = [random.normal(size=(n, 3)).astype(np.float32) for n in lengths]
        bits = (random.random((len(items), DEPTH + 1)) < share).astype(np.int32)
        lod = [[0, *np.cumsum(lengths).tolist()]][:levels]
        (got,) = run(x=ragged(np.concatenate(items), *lod), bits=bits)
        expected = np.concatenate(evaluate(nest, items, bits))
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5)
        assert getattr(got, "lod", []) == lod


def two_sides(on_true, on_false):
    w = Writer()
    x, mask = w.input("x", [-1, 2]), w.input("mask", [-1, 1], "bool")
    w.if_else(mask, [x], lambda a: [on_true(w, a)], lambda a: [on_false(w, a)], ["result"])
    return w


def same(w, x):
    return x


def test_a_side_never_sees_the_others_rows(engine):
    def look_up(w, x):
        ids = w.op("cast", {"X": w.op("reduce_max", {"X": x}, dim=[1])}, out_dtype=3)
        return w.op("gather", {"X": w.weight([[1, 2], [3, 4]]), "Index": ids})

    run = two_sides(look_up, same).runner(engine, "result")
    x = [[0, 1], [50, 60], [0, 0]]
    assert run(x=x, mask=[[True], [False], [True]])[0].tolist() == [[3, 4], [50, 60], [1, 2]]
    assert run(x=x, mask=[[False]] * 3)[0].tolist() == x
    with pytest.raises(oarlock.OarlockError, match="index 60 is out of range"):
        run(x=x, mask=[[True]] * 3)


def test_sides_of_two_dtypes_are_refused_by_name():
    w = two_sides(same, lambda w, x: w.op("cast", {"X": x}, out_dtype=3))
    with pytest.raises(oarlock.OarlockError, match=r"\(result\).*float32.*int64"):
        w.runner("reference", "result")


def test_sides_of_two_widths_are_refused_by_name(engine):
    run = two_sides(same, lambda w, x: w.op("concat", {"X": f"{x} {x}"}, axis=1)).runner(
        engine, "result"
    )
    with pytest.raises(oarlock.OarlockError, match=r"\(result\).*cannot join"):
        run(x=np.ones((2, 2)), mask=[[True], [False]])


@pytest.mark.parametrize("pooled_side", [0, 1])
def test_a_side_that_loses_rows_is_refused(pooled_side, engine):
    sides = [same, same]
    sides[pooled_side] = lambda w, x: w.op("reduce_sum", {"X": x}, dim=[0], keep_dim=True)
    run = two_sides(*sides).runner(engine, "result")
    with pytest.raises(oarlock.OarlockError, match=r"\(result\)"):
        run(x=np.ones((4, 2)), mask=[[True], [False]] * 2)


def test_a_mask_of_the_wrong_length_is_refused(engine):
    run = two_sides(same, same).runner(engine, "result")
    with pytest.raises(oarlock.OarlockError, match="one entry for each row"):
        run(x=np.ones((3, 2)), mask=[[True], [False]])
