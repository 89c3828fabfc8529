"""Run a job on this machine."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from oarlock.pipeline.items import Item
from oarlock.pipeline.job import Result, Runner
from oarlock.pipeline.stages import pools_take_work

# Gives the items' results, in their order.
Mapper = Callable[[Iterable[Item]], Iterator[Result]]

# While one item is in the model, the others are being prepared or decoded.
_THREADS = 3


@contextmanager
def run_locally(runner: Runner) -> Iterator[Mapper]:
    # One run already uses every thread that was asked for, so the items take turns.
    predictors = replace(runner.predictors, turn=threading.Lock())
    pool = ThreadPoolExecutor(_THREADS, "oarlock-sample")

    def results(items: Iterable[Item]) -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        for item in items:
            if not pools_take_work():
                while pending:
                    yield pending.popleft().result()
                yield runner.attempt(item, predictors)
                continue
            pending.append(pool.submit(runner.attempt, item, predictors))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    try:
        yield results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
