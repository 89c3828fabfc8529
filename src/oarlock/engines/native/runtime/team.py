"""Worker threads. They are Python threads that enter generated code, and sleep when idle."""

from __future__ import annotations

import ctypes
import os
import queue
import threading
from functools import cache
from typing import Any

from oarlock.engines.native.codegen.jit import EntryPoint
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.runtime import dispatch


class Team:
    """One caller at a time leads it. The leader never waits for a worker that has no task."""

    def __init__(self, target: Target, members: int) -> None:
        self.lock = threading.Lock()
        self._lead = leader(target)
        self._follow = EntryPoint(dispatch.follow(target))
        self._words = (ctypes.c_int64 * (dispatch.QUEUES + members * dispatch.LINE))()
        self._words[dispatch.MEMBERS] = members
        # A worker may still be looking at the words when the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._words))
        self._sleepers: list[queue.SimpleQueue[None]] = []
        for member in range(1, members):
            name = f"oarlock-worker-{member}"
            try:
                threading.Thread(target=self._work, args=(member,), name=name, daemon=True).start()
            except RuntimeError:  # No more threads to be had: the others take this one's tasks.
                break

    def _work(self, member: int) -> None:
        bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        while True:
            self._follow(self._words, None, None, member)
            self._sleepers.append(bell)
            if self._words[dispatch.BUSY]:  # A run began while this thread was on its way out.
                self._wake()
            bell.get()

    def _wake(self) -> None:
        try:
            while self._sleepers:
                self._sleepers.pop().put(None)
        except IndexError:  # Another thread woke the last one.
            pass

    def run(self, steps: int, length: int, bases: Any, scratch_bytes: int) -> None:
        words = self._words
        words[dispatch.SCRATCH_BYTES] = scratch_bytes
        try:
            words[dispatch.BUSY] = 1
            self._wake()
            self._lead(steps, bases, words, length)
        finally:
            words[dispatch.BUSY] = 0


@cache
def leader(target: Target) -> Any:
    dispatch.carry(target)  # now, so that a larger image compiles nothing
    return EntryPoint(dispatch.lead(target))


team_of = cache(Team)
if hasattr(os, "register_at_fork"):  # Threads do not survive a fork.
    os.register_at_fork(after_in_child=team_of.cache_clear)


def run_steps(
    target: Target, threads: int, steps: int, length: int, bases: Any, scratch_bytes: int
) -> None:
    """With the team if it is free. Otherwise other calls are using the cores, so run alone."""
    team = team_of(target, threads) if threads > 1 else None
    if team is None or team.lock.locked():
        leader(target)(steps, bases, None, length)
        return
    with team.lock:
        team.run(steps, length, bases, scratch_bytes)
