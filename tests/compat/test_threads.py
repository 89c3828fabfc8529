"""Threads that take turns see Paddle's one set of tensors. Those that overlap see their own."""

import itertools
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from model import handmade
from model.handmade import op
from oarlock import OarlockError

pytestmark = pytest.mark.usefixtures("installed")
may_warn = pytest.mark.filterwarnings("ignore:this thread gets the result")

ROWS = ("float32", (-1, 1))
OPS = [
    op("elementwise_add", {"X": "x", "Y": "shift"}, {"Out": "sum"}),
    op("elementwise_mul", {"X": "x", "Y": "shift"}, {"Out": "product"}),
]
PROGRAM, _ = handmade.files({"x": (*ROWS, 1), "shift": ROWS}, OPS, "sum product")


def paddle_calls(get_input, get_output, run):
    def read(name):
        return get_output(name).copy_to_cpu().ravel().tolist()

    return SimpleNamespace(
        input=get_input,
        output=get_output,
        resize=lambda name, shape: get_input(name).reshape(shape),
        write=lambda name, values: get_input(name).copy_from_cpu(np.float32(values)[:, None]),
        run=run,
        read=read,
    )


@pytest.fixture(params=["inference", "fluid", "lite"])
def api(request, installed):
    """The same few calls, in each shim's spelling."""
    if request.param == "lite":
        from paddlelite import lite

        config = lite.CxxConfig()
        config.set_model_buffer(PROGRAM, len(PROGRAM), b"", 0)
        predictor = lite.create_paddle_predictor(config)
        return SimpleNamespace(
            input=predictor.get_input_by_name,
            output=predictor.get_output_by_name,
            resize=lambda name, shape: predictor.get_input_by_name(name).resize(shape),
            write=lambda name, values: predictor.get_input_by_name(name).set_float_data(values),
            run=predictor.run,
            read=lambda name: predictor.get_output_by_name(name).float_data(),
        )
    from paddle import inference
    from paddle.fluid import core

    config = inference.Config()
    config.set_model_buffer(PROGRAM, len(PROGRAM), b"", 0)
    if request.param == "fluid":
        old = core.create_paddle_predictor(config)
        return paddle_calls(old.get_input_tensor, old.get_output_tensor, old.zero_copy_run)
    new = inference.create_predictor(config)
    return paddle_calls(new.get_input_handle, new.get_output_handle, new.run)


@pytest.fixture
def threads():
    """Four functions, each of which makes a call in a lasting thread and waits for it."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(4)]
        yield [partial(call_in, pool) for pool in pools]


def call_in(pool, function, *arguments):
    return pool.submit(function, *arguments).result()


def in_a_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return call_in(pool, function, *arguments)


def rows(n):
    return [n] * (n % 3 + 1)


def feeding(api, n):
    """The calls that feed request `n`, whose values, shape and offsets are its own."""
    return [
        partial(api.resize, "x", [len(rows(n)), 1]),
        partial(api.write, "x", rows(n)),
        partial(api.input("x").set_lod, [[0, len(rows(n))]]),
        partial(api.resize, "shift", [1, 1]),
        partial(api.write, "shift", [10 * n]),
    ]


def reading(api, n):
    """Each call that reads, with what it gives for request `n`."""
    count = len(rows(n))
    return [
        (partial(api.read, "sum"), [11 * n] * count),
        (api.output("sum").lod, [[0, count]]),
        (api.output("product").shape, [count, 1]),
        (partial(api.read, "product"), [10 * n * n] * count),
    ]


def feed(api, n):
    for call in feeding(api, n):
        call()


def check(api, n):
    for call, expected in reading(api, n):
        assert call() == expected


def whole_round(api, n):
    feed(api, n)
    api.run()
    check(api, n)


def test_any_thread_may_feed_run_or_read(api, threads):
    turns = list(itertools.product([*threads[:2], in_a_new_thread], repeat=3))
    for n, (first, second) in enumerate(itertools.product(turns, repeat=2)):
        for request, (feeder, runner, reader) in ((n % 50, first), (n % 50 + 50, second)):
            feeder(feed, api, request)
            runner(api.run)
            reader(check, api, request)


def test_every_single_call_may_come_from_another_thread(api, threads):
    choose = partial(random.Random(0).choice, [*threads, in_a_new_thread])
    for n in range(300):
        for call in [*feeding(api, n), api.run]:
            choose()(call)
        for call, expected in reading(api, n):
            assert choose()(call) == expected


def test_a_result_that_its_own_thread_has_read_is_still_the_latest(api, threads):
    whole_round(api, 1)
    threads[0](whole_round, api, 2)
    check(api, 2)


def test_a_shape_is_handed_over_like_the_data(api, threads):
    feed(api, 1)
    api.run()
    api.read("sum")
    threads[0](lambda: (feed(api, 2), api.run()))
    assert api.output("sum").shape() == [3, 1]


def test_an_input_that_is_not_fed_again_keeps_its_latest_value(api, threads):
    whole_round(api, 1)
    threads[0](whole_round, api, 4)
    api.write("x", [2, 3])
    api.run()
    assert api.read("sum") == [42, 43]


def test_a_warm_up_that_nobody_read_gives_way(api, threads):
    feed(api, 1)
    api.run()
    in_a_new_thread(lambda: (feed(api, 2), api.run()))
    check(api, 2)
    for n, feeder in ((3, lambda call, *arguments: call(*arguments)), (4, threads[1])):
        feed(api, 1)
        api.run()
        feeder(feed, api, n)
        threads[0](api.run)
        check(api, n)


def test_an_overlap_that_could_be_a_hand_over_is_not_settled_silently(api, threads):
    feed(api, 1)
    api.run()
    threads[0](lambda: (feed(api, 2), api.run()))
    with pytest.warns(UserWarning, match="its own last run") as caught:
        check(api, 1)
    assert [warning.filename for warning in caught] == [__file__]
    threads[0](check, api, 2)


def test_what_an_ended_thread_fed_is_the_input(api):
    feed(api, 1)
    in_a_new_thread(feed, api, 2)
    api.run()
    check(api, 2)


def test_a_failed_run_is_handed_over_but_spoils_no_other_round(api, threads):
    def fail():
        feed(api, 2)
        api.resize("shift", [2, 1])
        api.write("shift", [1, 2])
        with pytest.raises(OarlockError, match="broadcast"):
            api.run()

    feed(api, 1)
    api.run()
    in_a_new_thread(fail)
    assert api.read("sum") == [11, 11]
    with pytest.raises(OarlockError, match="'sum' holds no data"):
        threads[0](api.read, "sum")


@may_warn
def test_rounds_that_overlap_in_any_order_get_their_own_answers(api, threads):
    def calls(first):
        for n in range(first, 400, len(threads)):
            yield from ((call, None) for call in feeding(api, n))
            yield lambda: api.run() and None, None
            yield from reading(api, n)

    shuffler = random.Random(0)
    scripts = {thread: calls(first) for first, thread in enumerate(threads)}
    while scripts:
        thread = shuffler.choice(list(scripts))
        if step := next(scripts[thread], None):
            assert thread(step[0]) == step[1]
        else:
            del scripts[thread]


def test_overlapping_threads_keep_what_they_set_once_and_may_read_twice(api, threads):
    pair = {1: threads[0], 2: threads[1]}
    for n, thread in pair.items():
        thread(feed, api, n)
    for _ in range(3):
        for step in (lambda n: api.run(), *[partial(check, api)] * 2):
            for n, thread in pair.items():
                thread(step, n)
        for n, thread in pair.items():
            thread(api.write, "x", rows(n))


def test_threads_that_have_overlapped_can_hand_over_again(api, threads):
    first, second = threads[:2]
    for step in (partial(feed, api), lambda n: api.run(), partial(check, api)):
        first(step, 1)
        second(step, 2)
    second(lambda: (feed(api, 3), api.run()))
    first(check, api, 3)
    first(feed, api, 4)
    second(api.run)
    first(check, api, 4)


@may_warn
def test_free_running_threads_get_their_own_answers(api):
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(partial(whole_round, api), range(1000)))
    finally:
        sys.setswitchinterval(usual)
