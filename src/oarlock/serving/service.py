"""The compiled job, the threads that run it, and the queue in front of them."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from oarlock.errors import LimitError
from oarlock.machine.cores import default_threads
from oarlock.pipeline.runners.job import Job, Runner
from oarlock.pipeline.tasks.stages import Predictors, Stage
from oarlock.serving.answers import try_again
from oarlock.serving.bodies import Body
from oarlock.serving.children import ChildPool
from oarlock.serving.deadlines import Deadline
from oarlock.serving.limits import RequestLimits
from oarlock.serving.uploads import Uploads
from oarlock.serving.warm_up import warm_up

_Outcome = TypeVar("_Outcome")
_STALLED_SECONDS = 2  # for which a stream must be left unread before it can lose its slot


@dataclass(eq=False)
class Slot:
    """A request's place in the queue, which it keeps from one page to the next."""

    request: Request
    body: Body
    deadline: Deadline  # of its current or next step
    cleanup: ExitStack = field(default_factory=ExitStack)
    unread_since: float = math.inf  # by time.monotonic, while a stream waits for its client
    is_closed: bool = False

    def close(self) -> None:
        self.is_closed = True
        self.cleanup.close()


@dataclass(frozen=True, kw_only=True)
class _CancelablePredictors(Predictors):
    """A page is many runs, so a canceled request stops at its next line of text."""

    check: Callable[[], None]

    def run(self, stage: Stage, inputs: Mapping[str, Any]) -> list[Any]:
        self.check()
        return super().run(stage, inputs)


class Service:
    runner: Runner  # once it is ready

    def __init__(self, job: Job, name: str, limits: RequestLimits, no_images: str | None) -> None:
        """`no_images` says why the model takes only tensors, if it does."""
        self.job, self.name, self.limits, self.no_images = job, name, limits, no_images
        self.threads = job.options.threads or default_threads()
        self.is_ready = False
        self.is_stopping = False
        self.children = ChildPool(limits, self.threads)
        # Each free slot is room for one body of the largest size.
        self.uploads = Uploads(lambda: self._free_slots * limits.body_bytes)
        self._slots: set[Slot] = set()  # the open ones
        self._unfinished: dict[Future[Any], Slot] = {}  # running, or waiting for a thread
        self._pool = ThreadPoolExecutor(self.threads, "oarlock-request")
        self._is_closing = threading.Event()

    @property
    def running(self) -> int:
        return sum(future.running() for future in self._unfinished.copy())

    @property
    def admitted(self) -> int:
        """A request that timed out counts until its thread is free."""
        return len(self._slots.union(self._unfinished.copy().values()))

    @property
    def _free_slots(self) -> int:
        return self.threads + self.limits.queue - self.admitted

    def start(self) -> Future[None]:
        """Compiles in the background, so that the liveness route answers meanwhile."""
        return self._pool.submit(self._compile)

    def close(self) -> None:
        self._is_closing.set()
        self._pool.shutdown(cancel_futures=True)
        self.children.close()

    def _compile(self) -> None:
        self.runner = Runner(self.job, self.threads)
        self._on_one_thread = self.runner.on_one_thread()
        for predictors in (self.runner.predictors, self._on_one_thread):
            for stage in predictors.by_stage:
                if self._is_closing.is_set():
                    return
                warm_up(stage, predictors)
        self.is_ready = True

    def predictors(self, deadline: Deadline) -> Predictors:
        """For the request's next image or run: on all cores only if it is the only one."""
        deadline.check()
        stalled = sum(slot.unread_since < math.inf for slot in self._slots.copy())
        chosen = self._on_one_thread if self.admitted - stalled > 1 else self.runner.predictors
        shared: dict[str, Any] = vars(chosen) | {"deadline": deadline.end}
        return _CancelablePredictors(**shared, check=deadline.check)

    async def answer(
        self, request: Request, work: Callable[[Body, Deadline], Response]
    ) -> Response:
        """For a request that runs in one step. `work` is called on one of the threads."""
        with closing(await self.admit(request)) as slot:
            return await self.run(slot, lambda deadline: work(slot.body, deadline))

    async def admit(self, request: Request) -> Slot:
        """Receives the body. The caller must close the slot."""
        if not self.is_ready:
            raise try_again("the model is still compiling")
        self._check_room()
        slot = Slot(request, Body(request.headers, self.limits), Deadline(self.limits.seconds))
        try:
            receiving = self.uploads.receive(request, slot.body)
            await asyncio.wait_for(receiving, slot.deadline.seconds_left)
        except asyncio.TimeoutError:
            message = f"the body did not arrive within --timeout {self.limits.seconds:g}"
            raise HTTPException(408, message) from None
        self._check_room()
        self._slots.add(slot)
        slot.cleanup.callback(self._slots.discard, slot)
        return slot

    async def run(self, slot: Slot, step: Callable[[Deadline], _Outcome]) -> _Outcome:
        """Runs a step on a thread, after all that wait for one."""
        future = self._pool.submit(_run_step, step, slot.deadline)
        self._unfinished[future] = slot
        future.add_done_callback(self._unfinished.pop)
        try:
            return await _outcome(slot, future)
        finally:
            if future.cancel():  # The pool holds a canceled step until a thread is free.
                slot.body.discard()
            del future  # or an error's traceback would keep itself, and the body, alive

    async def run_next(self, slot: Slot, step: Callable[[Deadline], _Outcome]) -> _Outcome:
        """A later step of a request, with a timeout of its own."""
        if slot.is_closed:
            raise try_again("the server was full, and this stream was not being read; try again")
        if self.is_stopping:
            raise try_again("the server is stopping")
        slot.deadline = Deadline(self.limits.seconds)
        return await self.run(slot, step)

    def _check_room(self) -> None:
        if self._free_slots <= 0 and self._slots:
            stalled = min(self._slots, key=lambda slot: slot.unread_since)
            if stalled.unread_since < time.monotonic() - _STALLED_SECONDS:
                stalled.close()
        if self._free_slots <= 0:
            raise try_again(f"the server is full, at --max-queue {self.limits.queue}; try again")


def _run_step(step: Callable[[Deadline], _Outcome], deadline: Deadline) -> _Outcome:
    try:
        return step(deadline)
    except LimitError:
        if deadline.seconds_left <= 0:
            raise _too_late(deadline) from None
        raise


async def _outcome(slot: Slot, future: Future[_Outcome]) -> _Outcome:
    """Returns by the deadline, even if the thread is in a call that cannot be interrupted."""
    result, deadline = asyncio.wrap_future(future), slot.deadline
    hang_up = asyncio.ensure_future(slot.request.receive())  # nothing else follows a body
    try:
        done, _ = await asyncio.wait(
            (result, hang_up), timeout=deadline.seconds_left, return_when=asyncio.FIRST_COMPLETED
        )
        if result in done:
            return result.result()
        raise ClientDisconnect if hang_up in done else _too_late(deadline)
    finally:
        deadline.is_canceled = True
        result.cancel()
        hang_up.cancel()
        del result, future  # as in `Service.run`


def _too_late(deadline: Deadline) -> HTTPException:
    return HTTPException(504, f"the request was stopped at its timeout of {deadline.seconds:g} s")
