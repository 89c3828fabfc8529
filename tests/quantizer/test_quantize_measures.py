"""The accuracy check's measures, on outputs that were worked out by hand."""

import numpy as np
import pytest

from oarlock.quantizer.agreement import upper_bound
from oarlock.quantizer.held_out import HeldOut
from oarlock.quantizer.measures import MEASURES, RELATIVE, evident_task
from oarlock.quantizer.statistics import Reservoir


def one_hot(classes, count=5):
    return np.eye(count, dtype="float32")[np.array(classes)]


def boxes(*rows):
    return np.float32(rows).reshape(-1, 6)


CAT, DOG = (0, 0.9, 0, 0, 10, 10), (1, 0.9, 20, 20, 30, 30)


@pytest.mark.parametrize(
    ("task", "got", "expected", "error"),
    [
        ("classes", one_hot([1, 2, 3, 3]), one_hot([1, 2, 3, 4]), 1 / 4),
        # Where a character lies does not count, nor a space in the margin; 4 is the space.
        ("text", one_hot([[1, 0, 2, 2, 0, 4]]), one_hot([[0, 1, 1, 0, 2, 0]]), 0),
        ("text", one_hot([[1, 1, 2, 3, 0, 0]]), one_hot([[1, 0, 1, 2, 4, 3]]), 2 / 5),
        ("text-boxes", np.float32([[[[0, 1, 1, 0.2]]]]), np.float32([[[[0, 0.4, 1, 1]]]]), 1 / 3),
        ("mask", np.int32([[[0, 0, 0, 0, 0, 2]]]), np.int32([[[0, 0, 0, 0, 1, 2]]]), 1 / 2),
        ("mask", one_hot([[0, 0, 2]]).T[None], one_hot([[0, 0, 1]]).T[None], 1),
        ("objects", boxes(DOG, (0, 0.45, 1, 0, 10, 10)), boxes(CAT, DOG), 0),
        ("objects", boxes(DOG), boxes(CAT, DOG), 1 / 2),
        ("objects", boxes(DOG, (2, *CAT[1:])), boxes(CAT, DOG), 2 / 3),
        ("objects", boxes(DOG, (0, 0.9, 6, 0, 16, 10)), boxes(CAT, DOG), 2 / 3),
        ("objects", np.float32([[-1]]), boxes(CAT), 1),
    ],
)
def test_errors_in_a_tasks_terms(task, got, expected, error):
    assert MEASURES[task].error([([got], [expected])]) == pytest.approx(error)


def test_the_relative_error_is_that_of_the_worst_output_over_all_samples():
    large = np.float32([1000])
    pairs = [([large, np.float32([x])], [large, np.float32([y])]) for x, y in [(3, 3), (5, 4)]]
    assert RELATIVE.error(pairs) == pytest.approx(1 / 5)
    assert RELATIVE.error([([np.int64([1, 2])], [np.int64([1, 3])])]) == 1 / 2
    assert RELATIVE.error([([np.ones(2)], [np.ones(3)])]) == 1


@pytest.mark.parametrize("measure", [RELATIVE, MEASURES["classes"]], ids=lambda m: m.meaning)
def test_nan_never_passes(measure):
    assert measure.error([([np.float32([[np.nan, 0]])], [np.float32([[1, 0]])])]) > 1


@pytest.mark.parametrize(
    ("outputs", "task"),
    [
        ([one_hot([1, 2])], "classes"),
        ([one_hot([[0, 0, 1, 0]])], "text"),
        ([one_hot([[2, 2, 1, 0]])], None),
        ([np.float32([[[[0, 0, 1, 0.5]]]])], "text-boxes"),
        ([np.float32([[[[0.2, 0.7, 1, 0.5]]]])], None),
        ([np.int32([[[0, 1]]])], "mask"),
        ([boxes(CAT, DOG), np.int32([2])], "objects"),
        ([np.float32([[0.9, 0.8]])], None),
        ([np.float32([[3, -2]])], None),
        ([one_hot([1, 2]), one_hot([1, 2])], None),
    ],
)
def test_a_task_is_taken_from_outputs_only_where_their_form_tells(outputs, task):
    assert evident_task(outputs) == task


def test_late_samples_count_as_much_as_early_ones(tmp_path):
    reservoir, held = Reservoir(200, 1), HeldOut(tmp_path, "numbers", 200)
    spare = [held.offer(number) for number in range(1000)]
    for number in range(1000):
        reservoir.offer(np.full((3, 1), number))
    assert sorted([*held.samples, *(n for n in spare if n is not None)]) == list(range(1000))
    assert 430 < np.mean(list(held.samples)) < 570
    assert 430 < reservoir.rows.mean() < 570


@pytest.mark.parametrize(
    ("task", "got", "expected", "change"),
    [
        ("classes", [[0.7, 0.3], [0.5, 0.5]], [[0.9, 0.1], [0.5, 0.5]], 0.2 / 2),
        ("classes", np.log([[3, 1]]) + 5, [[4, 4]], 0.25),  # logits
        # The blank's share and the background's do not count.
        ("text", [[[1, 0, 0], [0, 0.8, 0.2]]] * 2, [[[1, 0, 0], [0, 1, 0]]] * 2, 0.2),
        ("text-boxes", [[[[0, 1, 0.6]]]], [[[[0, 1, 1]]]], 0.4 / 3.6),
        (
            "mask",
            [[[[1, 1, 1, 0, 0.4]], [[0, 0, 0, 1, 0.6]]]],
            [[[[1, 1, 1, 0, 0]], [[0, 0, 0, 1, 1]]]],
            0.4 / 3.6,
        ),
        ("objects", boxes(DOG, (0, 0.7, *CAT[2:]), (0, 0.1, *CAT[2:])), boxes(CAT, DOG), 0.2 / 3.4),
        ("objects", [[-1]], boxes(CAT, DOG), 1.2 / 2.4),
    ],
)
def test_the_change_in_probabilities(task, got, expected, change):
    pairs = [([np.float32(got)], [np.float32(expected)])]
    assert MEASURES[task].compare(pairs).change == pytest.approx(change, rel=1e-5)


@pytest.mark.parametrize(
    ("wrong", "trials", "bound"),
    [
        # With none wrong, (1 - p)^n = 0.05. With one right of n, p^n = 0.95.
        (0, 9, 1 - 0.05 ** (1 / 9)),
        (0, 20_000, 1 - 0.05 ** (1 / 20_000)),
        (9, 10, 0.95 ** (1 / 10)),
        (3, 3, 1),
        (0, 0, 1),
    ],
)
def test_the_largest_error_that_a_count_allows(wrong, trials, bound):
    assert upper_bound(wrong, trials) == pytest.approx(bound, rel=1e-4)
