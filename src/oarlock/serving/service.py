"""The compiled job, the threads that run it, and the queue in front of them."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from oarlock.errors import LimitError
from oarlock.machine.cores import default_threads
from oarlock.pipeline.runners.job import Job, Runner
from oarlock.pipeline.tasks.stages import Predictors
from oarlock.serving.answers import try_again
from oarlock.serving.bodies import Body
from oarlock.serving.decoders import Decoders
from oarlock.serving.limits import RequestLimits
from oarlock.serving.tickets import Ticket
from oarlock.serving.uploads import Uploads
from oarlock.serving.warming import warm_up

# Runs on one of the service's threads.
Work = Callable[[Body, Ticket], Response]


class Service:
    runner: Runner  # once it is ready

    def __init__(self, job: Job, name: str, limits: RequestLimits, no_images: str | None) -> None:
        """`no_images` says why the model takes only tensors, if it does."""
        self.job, self.name, self.limits, self.no_images = job, name, limits, no_images
        self.threads = job.options.threads or default_threads()
        self.is_ready = False
        self.decoders = Decoders(limits)
        # Each free place in the queue is room for one body of the largest size.
        self.uploads = Uploads(lambda: self._free_places * limits.body_bytes)
        self._unfinished: set[Future[Response]] = set()  # running, or waiting for a thread
        self._pool = ThreadPoolExecutor(self.threads, "oarlock-request")
        self._is_closing = threading.Event()

    @property
    def running(self) -> int:
        return sum(future.running() for future in self._unfinished.copy())

    @property
    def admitted(self) -> int:
        return len(self._unfinished)

    @property
    def _free_places(self) -> int:
        return self.threads + self.limits.queue - self.admitted

    def start(self) -> Future[None]:
        """Compiles in the background, so that the server can say meanwhile that it lives."""
        if not self.no_images:
            self.decoders.start_one()
        return self._pool.submit(self._compile)

    def close(self) -> None:
        self._is_closing.set()
        self._pool.shutdown(cancel_futures=True)
        self.decoders.close()

    def _compile(self) -> None:
        self.runner = Runner(self.job, self.threads)
        self._on_one_thread = self.runner.on_one_thread()
        for predictors in (self.runner.predictors, self._on_one_thread):
            for stage in predictors.by_stage:
                if self._is_closing.is_set():
                    return
                warm_up(stage, predictors)
        self.is_ready = True

    def predictors(self, ticket: Ticket) -> Predictors:
        """For the request's next image or run: on all cores only if it is the only one."""
        ticket.check()
        is_crowded = len(self._unfinished) > 1
        chosen = self._on_one_thread if is_crowded else self.runner.predictors
        return replace(chosen, deadline=ticket.deadline)

    async def answer(self, request: Request, work: Work) -> Response:
        if not self.is_ready:
            raise try_again("the model is still compiling")
        self._check_room()
        ticket = Ticket(time.monotonic(), self.limits.seconds)
        body = Body(request.headers, self.limits)
        try:
            await asyncio.wait_for(self.uploads.receive(request, body), ticket.seconds_left)
        except asyncio.TimeoutError:
            message = f"the body did not arrive within --timeout {self.limits.seconds:g}"
            raise HTTPException(408, message) from None
        self._check_room()
        future = self._pool.submit(self._work, work, body, ticket)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        try:
            return await self._outcome(request, future, ticket)
        finally:
            if future.cancel():  # The pool holds a canceled request until a thread is free.
                body.discard()
            del future  # or an error's traceback would keep itself, and the body, alive

    def _check_room(self) -> None:
        if self._free_places <= 0:
            raise try_again(f"the server is full, at --max-queue {self.limits.queue}; try again")

    def _work(self, work: Work, body: Body, ticket: Ticket) -> Response:
        try:
            return work(body, ticket)
        except LimitError:
            if ticket.seconds_left <= 0:
                raise _too_late(ticket) from None
            raise

    async def _outcome(
        self, request: Request, future: Future[Response], ticket: Ticket
    ) -> Response:
        """On time, even if the thread is in something that cannot be stopped."""
        result = asyncio.wrap_future(future)
        hang_up = asyncio.ensure_future(request.receive())  # nothing else follows a body
        try:
            done, _ = await asyncio.wait(
                (result, hang_up), timeout=ticket.seconds_left, return_when=asyncio.FIRST_COMPLETED
            )
            if result in done:
                return result.result()
            raise ClientDisconnect if hang_up in done else _too_late(ticket)
        finally:
            ticket.is_abandoned = True
            result.cancel()
            hang_up.cancel()
            del result, future  # as in `answer`


def _too_late(ticket: Ticket) -> HTTPException:
    return HTTPException(504, f"the request was stopped at its timeout of {ticket.seconds:g} s")
