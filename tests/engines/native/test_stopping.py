"""A run can be paused between any two tasks, and stopped there."""

import _thread
import threading
import time

import numpy as np
import pytest

from engines.native.agreement import conv, native, noise
from oarlock.engines.native import engine as engine_module
from oarlock.engines.native.base.slots import NEXT_WORD, PAUSE
from oarlock.errors import LimitError

X = [noise(1, 16, 96, 40)]


def layers(g, x):
    x = conv(g, conv(g, x, 16, 32), 32, 32, 3, groups=32)
    return conv(g, conv(g, x, 32, 32, 3), 32, 8, 5, 2)


@pytest.fixture
def entries(monkeypatch):
    """Records where each entry to the dispatcher starts. Its `before` runs ahead of each."""

    class Entries(list):
        def before(self, bases):
            pass

    seen, link = Entries(), engine_module.Entries

    def spying(*arguments):
        linked = link(*arguments)
        lead = linked.lead

        def enter(steps, bases, team, stop):
            seen.append(bases[NEXT_WORD])
            seen.before(bases)
            lead(steps, bases, team, stop)

        linked.lead = enter
        return linked

    monkeypatch.setattr(engine_module, "Entries", spying)
    return seen


@pytest.mark.parametrize("threads", [1, 3])
def test_pausing_at_every_chance_changes_no_bit(threads, entries, set_budgets):
    set_budgets(large_bytes=1024, band_strip_bytes=1, strip_bytes=4096)
    engine = native(layers, X, threads)
    (wanted,) = engine.run(X)
    stop = threading.Event()

    def keep_pausing(bases):
        while not stop.is_set():
            bases[PAUSE] = 1
            time.sleep(0)

    def before(bases):
        if threads == 1:
            bases[PAUSE] = 1
        elif len(entries) == 1:
            threading.Thread(target=keep_pausing, args=[bases]).start()
            bases[PAUSE] = 1

    entries.before = before
    # With several threads, whether a pause lands inside a step is up to the system's scheduler.
    paused_midway = 0
    for _ in range(2000):
        entries.clear()
        stop.clear()
        try:
            np.testing.assert_array_equal(engine.run(X)[0], wanted)
        finally:
            stop.set()
        paused_midway += len(entries) > len(set(entries))
        if paused_midway == 5:
            break
    assert paused_midway == 5


def test_a_timeout_costs_no_return_to_python(entries):
    native(layers, X).run(X, deadline=time.monotonic() + 600)
    assert len(entries) == 1


def until_paused(bases):
    """Stands for a step that is still running when the flag is set."""
    for _ in range(6000):
        if bases[PAUSE]:
            return
        time.sleep(0.01)
    raise AssertionError("nothing set the flag")


@pytest.mark.parametrize("threads", [1, 2])
def test_a_deadline_sets_the_flag_on_any_thread(threads, entries, set_budgets):
    set_budgets(watched_cycles=0)
    engine, raised = native(layers, X, threads), []
    (wanted,) = engine.run(X)

    def run():
        with pytest.raises(LimitError, match="timeout") as error:
            engine.run(X, deadline=time.monotonic() + 0.5)
        raised.append(error)

    entries.before = until_paused
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    del entries.before
    assert raised
    np.testing.assert_array_equal(engine.run(X)[0], wanted)


def test_the_main_thread_is_paused_to_see_ctrl_c(entries, set_budgets):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("Python handles signals only on its main thread")
    set_budgets(watched_cycles=0)
    engine = native(layers, X, threads=2)

    def before(bases):
        until_paused(bases)
        if len(entries) == 2:
            _thread.interrupt_main()

    entries.before = before
    with pytest.raises(KeyboardInterrupt):
        engine.run(X)
    assert len(entries) == 2


def test_no_more_threads_start_than_there_are_processors(monkeypatch):
    monkeypatch.setattr(engine_module, "usable_processors", lambda: 2)
    native(layers, X, threads=32).run(X)
    assert "oarlock-worker-31" not in [thread.name for thread in threading.enumerate()]
