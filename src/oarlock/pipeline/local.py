"""Run a job on this machine."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from oarlock.pipeline.job import Job, Result, Runner
from oarlock.pipeline.sources import Sample

# Gives the samples' results, in their order.
Mapper = Callable[[Iterable[Sample]], Iterator[Result]]

# While one sample is in the model, the others are being read or decoded.
_THREADS = 3


@contextmanager
def run_locally(job: Job) -> Iterator[Mapper]:
    runner = Runner(job, job.threads)
    pool = ThreadPoolExecutor(_THREADS, "oarlock-sample")

    def results(samples: Iterable[Sample]) -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        for sample in samples:
            pending.append(pool.submit(runner.process, sample))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    try:
        yield results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
