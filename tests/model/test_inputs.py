"""Inputs as people have them, and what is said about those that cannot be used."""

import numpy as np
import pytest

import oarlock
from model import handmade
from oarlock import LoDTensor, OarlockError
from oarlock.model.predictor import compiled_of

X = handmade.whole_numbers(1, 2, 3, 8, 8)


@pytest.fixture(scope="module")
def conv():
    return oarlock.load(*handmade.convolution()).compile()


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "held_as",
    [
        lambda x: x.astype("float64"),
        lambda x: x.astype("float16"),
        lambda x: x.astype("int32"),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(">i8"),
        lambda x: x.tolist(),
        list,
        memoryview,
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=3)[..., ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        unaligned,
    ],
)
def test_every_way_to_hold_the_numbers_gives_one_answer(conv, held_as):
    (y,) = conv.run({"x": held_as(X)})
    np.testing.assert_array_equal(y, handmade.convolved(X), strict=True)


def test_engines_get_plain_arrays(conv):
    for given in (unaligned(X), X.astype(">f4"), np.asfortranarray(X), np.ma.array(X)):
        (array,) = compiled_of(conv).engine_inputs({"x": given})
        assert type(array) is np.ndarray and array.dtype == np.float32
        assert array.flags.aligned and array.flags.c_contiguous


def test_an_input_that_is_ready_is_not_copied(conv):
    assert compiled_of(conv).engine_inputs({"x": X})[0] is X


def test_empty_batch(conv):
    assert conv.run({"x": X[:0]})[0].shape == (0, 16, 6, 6)


def test_declared_sizes_are_not_enforced(conv):
    x = handmade.whole_numbers(2, 1, 3, 5, 11)
    np.testing.assert_array_equal(conv.run({"x": x})[0], handmade.convolved(x))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"image": X}, r"'x' is missing, and there is no input 'image'.*\['x'\]"),
        ({"x": X, "scale": 1}, "there is no input 'scale'"),
        ({}, "'x' is missing"),
        (X, r"by name, as \{'x': array\}, got ndarray"),
        ([X], "by name"),
        ({"x": X[0]}, r"'x' takes rank 4.*got rank 3.*array\[None\]"),
        ({"x": X[0].transpose(1, 2, 0)}, r"channels-last; pass array\[None\].transpose"),
        ({"x": X.transpose(0, 2, 3, 1)}, r"conv2d.*'x' has shape \[2, 8, 8, 3\].*channels-last"),
        ({"x": X[:, :1]}, r"declares \[-1, 3, 8, 8\].*takes 3 channels, not 1"),
        ({"x": X[:, :, :1, :1]}, r"'x' has shape \[2, 3, 1, 1\]"),
        ({"x": "cat.png"}, "'x' takes float32 numbers, but got str"),
        ({"x": None}, "got NoneType"),
        ({"x": [[1, 2], [3]]}, "'x' needs an array"),
        ({"x": X + 1j}, "'x' takes float32, but got complex"),
        ({"x": np.ma.masked_less(X, 0)}, "'x' has masked elements"),
    ],
)
def test_refusals_name_the_input_and_the_cure(conv, inputs, message):
    with pytest.raises(OarlockError, match=message):
        conv.run(inputs)


def test_an_ops_refusal_shows_inputs_that_fit_their_declarations_too():
    add = handmade.op("elementwise_add", {"X": "a", "Y": "b"}, {"Out": "y"})
    model = oarlock.load(*handmade.files(dict.fromkeys("ab", ("float32", [-1])), [add], "y"))
    with pytest.raises(OarlockError, match=r"elementwise_add.*inputs: 'a' \[2\], 'b' \[3\]"):
        model.run({"a": [1, 2], "b": [1, 2, 3]})


@pytest.mark.parametrize(
    ("dtype", "given", "kept"),
    [
        ("int64", np.int32([-7, 2**31 - 1]), True),
        ("int32", np.int64([-(2**31), 5]), True),
        ("int64", np.float64([3, -4]), True),
        ("bool", [0, 1], True),
        ("float32", [True, False], True),
        ("float32", np.float64([np.nan, -np.inf, 0.5]), True),
        ("float32", np.int64([2**24, 2**40]), True),
        ("int32", np.int64([2**31]), False),
        ("int64", np.uint64([2**63]), False),
        ("uint8", np.int8([-1]), False),
        ("int64", [0.5], False),
        ("int64", [np.nan], False),
        ("int64", [2.0**63], False),
        ("bool", [2], False),
        ("float32", np.int32([2**24 + 1]), False),
        ("float64", np.int64([2**53 + 1]), False),
        ("float32", [1e39], False),
    ],
)
def test_another_dtype_is_converted_only_if_no_value_changes(dtype, given, kept):
    predictor = oarlock.load(*handmade.echo(dtype, [-1])).compile("reference")
    if kept:
        (y,) = predictor.run({"x": given})
        assert y.dtype == dtype
        np.testing.assert_array_equal(y, given)
    else:
        with pytest.raises(OarlockError, match=f"'x' takes {dtype}.*cannot hold"):
            predictor.run({"x": given})


@pytest.mark.parametrize(("dims", "given"), [((1,), 4), ((), [4])])
def test_a_scalar_may_have_either_of_paddles_ranks(dims, given):
    (y,) = oarlock.load(*handmade.echo("int64", dims)).run({"x": given})
    np.testing.assert_array_equal(y, np.full(dims, 4), strict=True)


ROWS = np.float32([[1], [2], [3], [4], [5]])


def test_ragged_input_and_output():
    model = oarlock.load(*handmade.sum_of_sequences(levels=2))
    assert (model.inputs[0].lod_level, model.outputs[0].lod_level) == (2, 1)
    (sums,) = model.run({"x": LoDTensor(ROWS, [np.uint32([0, 2, 3]), (0, 2, 2, 5)])})
    assert np.asarray(sums).tolist() == [[3], [0], [12]]
    assert sums.lod == [[0, 2, 3]]


@pytest.mark.parametrize(
    ("levels", "lod", "message"),
    [
        (1, [[2, 3]], "level 0 must start at 0"),
        (1, [[0, 3, 2, 5]], "never decrease"),
        (1, [[0, 2, 4]], "end at 5, the number of rows"),
        (1, [[0, 2, 6]], "end at 5"),
        (1, [[0, 1], [0, 5]], "1 level of offsets, got 2"),
        (2, [[0, 3], [0, 2, 5]], "level 0 must end at 2"),
        (1, [0, 2, 5], "one list of integer offsets for each level"),
        (1, [[0, 2.5, 5]], "integer offsets"),
        (1, None, "ragged.*LoDTensor.*plain array"),
    ],
)
def test_bad_offsets(levels, lod, message):
    predictor = oarlock.load(*handmade.sum_of_sequences(levels)).compile("reference")
    with pytest.raises(OarlockError, match=message):
        predictor.run({"x": ROWS if lod is None else LoDTensor(ROWS, lod)})


def test_offsets_are_checked_at_each_run():
    model, ragged = oarlock.load(*handmade.sum_of_sequences()), LoDTensor(ROWS, [[0, 5]])
    ragged.lod[0][1] = 500
    with pytest.raises(OarlockError, match="end at 5"):
        model.run({"x": ragged})
