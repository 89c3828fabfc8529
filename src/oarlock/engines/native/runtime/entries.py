"""The generated functions that every plan needs, as Python calls them."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_int64, c_void_p
from typing import Any, NamedTuple

from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.codegen import linker
from oarlock.engines.native.runtime.replay import ReplayFunction


class RuntimeCode(NamedTuple):
    lead: linker.MachineCode
    follow: linker.MachineCode
    replay: linker.MachineCode


class Entries:
    """A call of any of them releases the GIL."""

    # Takes the steps' address, the bases, a team or None, and the word to stop at.
    lead: Callable[[int, Any, Any, int], None]
    # Takes a team and a member's number. Returns once the team has been idle a moment.
    follow: Callable[[Any, int], None]
    replay: ReplayFunction

    def __init__(self, code: RuntimeCode, isa: InstructionSet) -> None:
        self.isa = isa
        lead, follow, replay = linker.link(code, isa)
        self.lead = CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_int64)(lead)
        self.follow = CFUNCTYPE(None, c_void_p, c_int64)(follow)
        self.replay = CFUNCTYPE(c_int64, c_void_p, c_int64, c_void_p, c_int64)(replay)
