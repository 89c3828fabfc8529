"""Calls the dispatcher until a plan's steps are done, or the run is interrupted."""

from __future__ import annotations

from typing import Any

from oarlock.core.interpreter import check_deadline
from oarlock.engines.native.base.slots import NEXT_WORD, PAUSE
from oarlock.engines.native.runtime.entries import Entries
from oarlock.engines.native.runtime.team import team_of
from oarlock.engines.native.runtime.template import Plan
from oarlock.engines.native.runtime.watch import watched


class Walker:
    def __init__(self, entries: Entries, watched_cycles: int) -> None:
        self._entries, self._lead, self._watched_cycles = entries, entries.lead, watched_cycles

    def walk(self, plan: Plan, bases: Any, deadline: float | None, stop: int) -> None:
        """Execute the plan from the word at `bases[NEXT_WORD]` up to the word `stop`."""
        if plan.cycles > self._watched_cycles:
            with watched(bases, deadline):
                self._with_team(plan, bases, stop, deadline)
        else:
            self._with_team(plan, bases, stop, deadline)

    def _with_team(self, plan: Plan, bases: Any, stop: int, deadline: float | None) -> None:
        team = team_of(self._entries, plan.threads) if plan.threads > 1 else None
        # If the team is taken, other calls are using the cores, so this one runs alone.
        if team is None or team.lock.locked():
            self._until_done(plan, bases, None, stop, deadline)
            return
        with team.lock:
            try:
                team.begin_run(plan.scratch_bytes)
                self._until_done(plan, bases, team.words, stop, deadline)
            finally:
                team.end_run()

    def _until_done(
        self, plan: Plan, bases: Any, team: Any, stop: int, deadline: float | None
    ) -> None:
        # No task runs during a pause, so it is safe for Ctrl-C to raise its error here.
        while bases[NEXT_WORD] < stop:
            self._lead(plan.address, bases, team, stop)
            bases[PAUSE] = 0
            check_deadline(deadline)
