"""Run a job on this machine."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from oarlock.pipeline.inputs.items import Item
from oarlock.pipeline.runners.job import Result, Runner
from oarlock.pipeline.tasks.stages import Progress, pools_take_work

# Gives the items' results, in their order.
Mapper = Callable[[Iterable[Item]], Iterator[Result]]

# While one item is in the model, the others are in preprocessing or postprocessing.
_THREADS = 3
_BYTES_AHEAD = 24 << 20  # about two pages, as pixels


@contextmanager
def run_locally(runner: Runner, progress: Progress | None = None) -> Iterator[Mapper]:
    if runner.job.generates:  # It takes long, and only the caller's own thread hears Ctrl-C.
        own = replace(runner.predictors, progress=progress or runner.predictors.progress)
        yield partial(map, partial(runner.attempt, predictors=own))
        return
    # One run already uses every thread that was asked for, so the items take turns.
    predictors = replace(runner.predictors, turn=threading.Lock())
    pool = ThreadPoolExecutor(_THREADS, "oarlock-sample")

    def start(item: Item) -> Future[Result]:
        if pools_take_work():
            return pool.submit(runner.attempt, item, predictors)
        done: Future[Result] = Future()
        done.set_result(runner.attempt(item, predictors))
        return done

    def results(items: Iterable[Item]) -> Iterator[Result]:
        pending: deque[tuple[Future[Result], int]] = deque()  # each with its item's bytes
        for item in items:
            pending.append((start(item), item.nbytes))
            while len(pending) > 1 and (
                len(pending) > 2 * _THREADS or sum(size for _, size in pending) > _BYTES_AHEAD
            ):
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()

    try:
        yield results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
