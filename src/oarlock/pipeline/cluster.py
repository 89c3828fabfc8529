"""Run a job on a Dask cluster. Workers need Oarlock, but no access to the files."""

from __future__ import annotations

import pickle
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from oarlock._version import __version__
from oarlock.errors import InputError, OarlockError, UnsupportedError
from oarlock.pipeline.job import Job, Result, Runner, failure
from oarlock.pipeline.local import Mapper
from oarlock.pipeline.sources import Sample

try:
    import dask.config
    import distributed
    from distributed.comm.core import CommClosedError
except ImportError:
    raise UnsupportedError("--scheduler needs Dask: pip install 'dask[distributed]'") from None

# A task holds several samples, since Dask spends milliseconds on each.
_TASK_SAMPLES = 8
_TASK_BYTES = 2 << 20
_TASKS_PER_THREAD = 3
_RECOUNT_SECONDS = 5
_WAIT_FOR_WORKER_SECONDS = 60
# For debugging, a client keeps its last thousand messages, and ours hold pictures.
_CLIENT_SETTINGS = {"distributed.admin.low-level-log-length": 0}

_Batch = list[tuple[Sample, list[bytes] | Result]]  # a Result stands for an unreadable file


class _JobOnWorker(distributed.WorkerPlugin):
    """Dask hands a plugin once to each worker, also to those that join or restart later."""

    def __init__(self, job: Job) -> None:
        self._job, self._release = pickle.dumps(job), __version__

    def setup(self, worker: Any) -> None:
        self._threads: int = worker.state.nthreads
        self._lock = threading.Lock()
        self._runner: Runner | None = None

    def runner(self) -> Runner:
        """Compiled by the first task, because `setup` would hold up the worker's heartbeat."""
        if self._release != __version__:
            raise UnsupportedError(f"a worker has Oarlock {__version__}, not {self._release}")
        with self._lock:
            if self._runner is None:
                job = pickle.loads(self._job)
                self._runner = Runner(job, job.threads or self._threads)
            return self._runner


def _process(plugin: str, batch: _Batch) -> list[Result]:
    plugins: dict[str, Any] = distributed.get_worker().plugins
    if plugin not in plugins:  # a new worker can be given tasks before its plugins are set up
        raise distributed.Reschedule
    runner = plugins[plugin].runner()
    results = [
        contents if isinstance(contents, Result) else runner.process(sample, contents)
        for sample, contents in batch
    ]
    for result in results:
        result.notice = result.notice and f"on a worker, {result.notice}"
    return results


def _batches(samples: Iterable[Sample]) -> Iterator[_Batch]:
    batch: _Batch = []
    size = 0
    for sample in samples:
        try:
            contents = sample.read()
            batch.append((sample, contents))
            size += sum(map(len, contents))
        except Exception as error:
            batch.append((sample, failure(sample, error)))
        if len(batch) == _TASK_SAMPLES or size > _TASK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _results(client: Any, plugin: str, samples: Iterable[Sample]) -> Iterator[Result]:
    pending: deque[tuple[_Batch, Any]] = deque()
    limit, recount = 0, 0.0
    for batch in _batches(samples):
        if time.monotonic() > recount:  # workers come and go
            limit = _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
            recount = time.monotonic() + _RECOUNT_SECONDS
        pending.append((batch, client.submit(_process, plugin, batch, pure=False)))
        while len(pending) >= limit:
            yield from _collect(client, plugin, *pending.popleft())
    while pending:
        yield from _collect(client, plugin, *pending.popleft())


def _collect(client: Any, plugin: str, batch: _Batch, task: Any) -> Iterator[Result]:
    try:
        yield from task.result()
    except distributed.KilledWorker:
        # Dask blames every task that a dying worker held, so each sample gets a turn alone.
        for entry in batch:
            try:
                yield from client.submit(_process, plugin, [entry], pure=False).result()
            except distributed.KilledWorker:
                yield Result(entry[0], error="each worker that ran it died; was it out of memory?")


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None


@contextmanager
def run_on_cluster(job: Job, address: str, name: str) -> Iterator[Mapper]:
    """A job takes the place of any that a killed run left on the workers under the same `name`."""
    plugin = f"oarlock-{name}"
    with dask.config.set(_CLIENT_SETTINGS), _connect(address) as client:
        try:
            client.wait_for_workers(1, _WAIT_FOR_WORKER_SECONDS)
            client.register_plugin(_JobOnWorker(job), name=plugin)
        except (OSError, ImportError) as error:
            raise OarlockError(f"the cluster at {address} cannot take the job: {error}") from None
        try:
            yield lambda samples: _results(client, plugin, samples)
        except (CancelledError, CommClosedError) as error:
            raise OarlockError(f"the cluster at {address} failed: {error}") from None
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.unregister_worker_plugin(plugin)
