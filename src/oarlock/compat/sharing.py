"""Which value each thread sees in the tensors of a shared predictor.

Paddle keeps one value for each tensor. So threads that take turns see each other's work, and
threads that overlap spoil it. Here too a thread sees the latest value, unless it is in the middle
of its own round of feeding, running and reading: then it sees its own.

There is no lock, which a fork could leave held. Only threads that overlap can race here, and each
of them then chooses by its own entries.
"""

from __future__ import annotations

import itertools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

Aspect = Literal["data", "shape", "lod", "dtype"]
Outputs = TypeVar("Outputs")

_now = itertools.count(1).__next__  # A clock that only tells which of two events came first.


class TensorAspect(NamedTuple):
    """What one call sets or reads: an aspect of the input or output at a position."""

    position: int
    aspect: Aspect


@dataclass(eq=False)
class Entry:
    """A value that a thread has fed, or the outputs of one of its runs."""

    value: Any
    author: weakref.ref[_Caller]  # dead once the thread has ended
    begun: int  # For outputs, when their inputs were fed.
    made: int = field(default_factory=_now)
    used: dict[TensorAspect, int] = field(
        default_factory=dict
    )  # when a run or a reader took each part
    used_by_author: bool = False

    def was_left_after(self, other: Entry) -> bool:
        """Whether its thread made it after `other` and ended without using it: a hand-over."""
        is_unused = not (self.used or self.used_by_author)
        return self.author() is None and is_unused and self.begun > other.made


@dataclass(eq=False)
class _Caller:
    """One thread's own entries."""

    inputs: dict[TensorAspect, Entry] = field(default_factory=dict)
    outputs: Entry | None = None
    has_overlapped: bool = False

    def waiting_inputs(self) -> set[int]:
        """The positions whose data this thread has fed, and no run has taken yet."""
        entries = self.inputs.copy().items()
        return {part.position for part, fed in entries if part.aspect == "data" and not fed.used}


class SharedTensors(Generic[Outputs]):
    def __init__(self, blank: Callable[[], Outputs]) -> None:
        """`blank` makes the outputs as they are before the first run, and after a failed one."""
        self._blank = blank
        self._callers = threading.local()
        self._running: set[_Caller] = set()
        self._inputs: dict[TensorAspect, Entry] = {}
        self._outputs = Entry(blank(), weakref.ref(self._caller()), _now())
        self._handed_over = 0  # when a thread last ran on nothing but others' data

    def feed(self, part: TensorAspect, value: Any) -> None:
        me = self._caller()
        self._note_overlap_with_runs(me)
        if part.aspect == "data":
            self._fill_resize(TensorAspect(part.position, "shape"))
        me.inputs[part] = self._inputs[part] = Entry(value, weakref.ref(me), _now())

    def input(self, part: TensorAspect, about_to_feed: bool = False) -> Entry | None:
        """The entry that this thread sees, if any thread has fed that part."""
        me = self._caller()
        own, latest = me.inputs.get(part), self._inputs.get(part)
        if own is None or latest is None or own is latest or own.made < self._handed_over:
            return latest
        if latest.was_left_after(own):
            return latest
        # Two threads that both feed the same input are not helping each other.
        waiting = me.waiting_inputs() | ({part.position} if about_to_feed else set())
        other = latest.author()
        is_rival = other is not None and bool(waiting & other.waiting_inputs())
        if is_rival or _interleave(own, latest, part):
            if part.aspect == "data":
                _note_overlap(me, other)
            return own
        return own if latest.used_by_author and me.has_overlapped else latest

    def run(
        self,
        parts: Iterable[TensorAspect],
        compute: Callable[[Mapping[TensorAspect, Entry]], Outputs],
    ) -> None:
        """Gives `compute` the inputs that this thread sees, and keeps its outputs."""
        me, start = self._caller(), _now()
        self._note_overlap_with_runs(me)
        fed = {part: entry for part in parts if (entry := self.input(part))}
        own = [part for part, entry in fed.items() if entry.author() is me]
        begun = min((fed[part].made for part in own if not fed[part].used), default=start)
        has_fed = any(part.aspect == "data" for part in own)
        if not has_fed:
            self._handed_over = start
        me.inputs = {part: fed[part] for part in own}
        _take(me, fed)
        # A failed run leaves no earlier results, and hands nothing over.
        outputs = Entry(self._blank(), weakref.ref(me), begun, used_by_author=True)
        self._running.add(me)
        try:
            outputs = Entry(compute(fed), weakref.ref(me), begun)
        finally:
            self._running.discard(me)
            for part in own:  # What others fed during the run overlaps it.
                fed[part].used[part] = _now()
            me.outputs = outputs if has_fed else None
            self._outputs = outputs

    def outputs(self, part: TensorAspect) -> Outputs:
        """The outputs that this thread sees, of which it is about to read `part`."""
        me = self._caller()
        entry = latest = self._outputs
        if me.outputs is not None and self._keeps_outputs(me, me.outputs, latest, part):
            entry = me.outputs
        else:
            # Reading another's results ends this thread's round.
            me.outputs = None
            me.inputs = {part: fed for part, fed in me.inputs.items() if fed is self._inputs[part]}
        entry.used.setdefault(part, _now())
        entry.used_by_author |= entry.author() is me
        outputs: Outputs = entry.value
        return outputs

    def _keeps_outputs(self, me: _Caller, own: Entry, latest: Entry, part: TensorAspect) -> bool:
        if own is latest:
            return True
        if own.made < self._handed_over or latest.was_left_after(own):
            return False
        # Whoever has read the data knows its shape and dtype, but not its offsets.
        content = part if part.aspect == "lod" else TensorAspect(part.position, "data")
        if _interleave(own, latest, content):
            is_unclaimed = not (latest.used or latest.used_by_author)
            if is_unclaimed and latest.begun > max([own.made, *own.used.values()]):
                _warn_of_doubt(me)
            _note_overlap(me, latest.author())
            return True
        # This thread has had its answer, so it asks for the next unless there are signs of overlap.
        if part in own.used:
            return me.has_overlapped and latest.used_by_author
        return me.has_overlapped or latest.used_by_author

    def _fill_resize(self, shape: TensorAspect) -> None:
        """Marks the pending resize as used, since data is fed. Another thread may have resized."""
        resize = self.input(shape)
        author = resize.author() if resize else None
        if resize and author and shape.position not in author.waiting_inputs():
            resize.used.setdefault(shape, _now())

    def _note_overlap_with_runs(self, me: _Caller) -> None:
        for other in self._running.copy():
            _note_overlap(me, other)

    def _caller(self) -> _Caller:
        if not hasattr(self._callers, "current"):
            self._callers.current = _Caller()
        caller: _Caller = self._callers.current
        return caller


def _interleave(own: Entry, latest: Entry, part: TensorAspect) -> bool:
    """Whether another thread began `latest` before `part` of `own` had been used."""
    return part not in own.used or latest.begun < own.used[part]


def _note_overlap(me: _Caller, other: _Caller | None) -> None:
    me.has_overlapped = True
    if other is not None:
        other.has_overlapped = True


def _warn_of_doubt(me: _Caller) -> None:
    """Warns that the calls fit both overlapping threads and a hand-over after a warm-up run."""
    if not me.has_overlapped:
        warnings.warn(
            "this thread gets the result of its own last run, which it had not read, although "
            "another thread has run since. If that later result was meant, read every output of "
            "the earlier run first. If the threads overlap, give each a predictor of its own.",
            stacklevel=7,  # at the caller of the handle's method
        )


def _take(me: _Caller, fed: Mapping[TensorAspect, Entry]) -> None:
    for part, entry in fed.items():
        author = entry.author()
        if author is me:
            entry.used_by_author = True
        elif author is not None and part.aspect == "data" and not entry.used:
            author.outputs = None  # This run is the answer to what that thread fed.
        entry.used.setdefault(part, _now())
