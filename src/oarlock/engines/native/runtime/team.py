"""The thread pool. Workers are Python threads that spin in generated code, and sleep when idle."""

from __future__ import annotations

import ctypes
import os
import queue
import sys
import threading
from typing import Any

from oarlock.engines.native.base import slots
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.runtime.entries import Entries


def _yield_address() -> int:
    """The address of `sched_yield`, or of its Windows counterpart."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Team:
    """A pool whose leader is the thread that holds `lock`. It never waits for an idle worker."""

    def __init__(self, entries: Entries, members: int) -> None:
        self.lock = threading.Lock()
        self._follow = entries.follow
        self.words: Any = (ctypes.c_int64 * (slots.QUEUES + members * slots.LINE))()
        self.words[slots.MEMBERS] = members
        self.words[slots.YIELD] = _yield_address()
        self._sleepers: list[queue.SimpleQueue[None]] = []

    def start(self) -> None:
        # A worker may still be looking at the words when the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.words))
        for member in range(1, self.words[slots.MEMBERS]):
            name = f"oarlock-worker-{member}"
            try:
                threading.Thread(target=self._work, args=(member,), name=name, daemon=True).start()
            except RuntimeError:  # No more threads to be had: the others take this one's tasks.
                break

    def begin_run(self, scratch_bytes: int) -> None:
        """Wake the workers, and keep them spinning until `end_run`."""
        self.words[slots.SCRATCH_BYTES] = scratch_bytes
        self.words[slots.BUSY] = 1
        self._wake()

    def end_run(self) -> None:
        self.words[slots.BUSY] = 0

    def _work(self, member: int) -> None:
        wakeup: queue.SimpleQueue[None] = queue.SimpleQueue()
        while True:
            self._follow(self.words, member)
            self._sleepers.append(wakeup)
            if self.words[slots.BUSY]:  # A run began while this thread was on its way out.
                self._wake()
            wakeup.get()

    def _wake(self) -> None:
        try:
            while self._sleepers:
                self._sleepers.pop().put(None)
        except IndexError:  # Another thread woke the last one.
            pass


_teams: dict[tuple[InstructionSet, int], Team] = {}
if hasattr(os, "register_at_fork"):  # Threads do not survive a fork.
    os.register_at_fork(after_in_child=_teams.clear)


def team_of(entries: Entries, members: int) -> Team:
    if (team := _teams.get((entries.isa, members))) is None:
        candidate = Team(entries, members)
        team = _teams.setdefault((entries.isa, members), candidate)
        if team is candidate:  # A thread that lost the race starts no workers.
            team.start()
    return team
