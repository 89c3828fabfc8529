"""Run a job on a Dask cluster. Workers need Oarlock, but no access to the files."""

from __future__ import annotations

import pickle
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from oarlock._version import __version__
from oarlock.errors import InputError, OarlockError, UnsupportedError
from oarlock.pipeline.inputs.images import decode_image
from oarlock.pipeline.inputs.items import Item
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.sources import Sample
from oarlock.pipeline.runners.job import Job, Result, Runner, failure
from oarlock.pipeline.runners.local import Mapper

try:
    import dask.config
    import distributed
    from distributed.comm.core import CommClosedError
except ImportError:
    raise UnsupportedError("`scheduler=` needs Dask: pip install 'dask[distributed]'") from None

# A task holds several samples, since Dask spends milliseconds on each.
_TASK_SAMPLES = 8
_TASK_BYTES = 2 << 20
_TASKS_PER_THREAD = 3
_RECOUNT_SECONDS = 5
_WAIT_FOR_WORKER_SECONDS = 60
# For debugging, a client keeps its last thousand messages, and ours hold images.
_CLIENT_SETTINGS = {"distributed.admin.low-level-log-length": 0}


@dataclass(frozen=True)
class _PackedPage:
    """Its pixels as a file that is quick to make, and small if the page is mostly blank."""

    sample: Sample
    tiffs: list[bytes]  # the page, then any rest of its text layer
    hull: Page  # without pixels

    @staticmethod
    def of(sample: Sample, page: Page) -> _PackedPage:
        tiffs, layer = [], page.layer
        for pixels in (page.rgb, layer and layer.rest):
            if isinstance(pixels, np.ndarray):
                Image.fromarray(pixels).save(buffer := BytesIO(), "TIFF", compression="packbits")
                tiffs.append(buffer.getvalue())
        layer = None if layer is None else replace(layer, rest=None)
        return _PackedPage(sample, tiffs, replace(page, rgb=np.empty(0), layer=layer))

    def unpacked(self) -> Item:
        rgb, *rest = map(decode_image, self.tiffs)
        layer = self.hull.layer
        layer = replace(layer, rest=rest[0]) if layer and rest else layer
        return Item(self.sample, replace(self.hull, rgb=rgb, layer=layer))


_Batch = list[Item | _PackedPage | Result]  # a Result stands for what could not be read


class _JobOnWorker(distributed.WorkerPlugin):
    """Dask hands a plugin once to each worker, also to those that join or restart later."""

    def __init__(self, job: Job) -> None:
        self._job, self._release = pickle.dumps(job), __version__

    def setup(self, worker: Any) -> None:
        self._threads: int = worker.state.nthreads
        self._lock = threading.Lock()
        self._runner: Runner | None = None
        self._turn = threading.Lock()  # one run already uses all of the worker's threads

    def attempt(self, entry: Item | _PackedPage) -> Result:
        runner = self._compiled()
        item = entry if isinstance(entry, Item) else entry.unpacked()
        return runner.attempt(item, replace(runner.predictors, turn=self._turn))

    def _compiled(self) -> Runner:
        """Compiled by the first task, because `setup` would hold up the worker's heartbeat."""
        if self._release != __version__:
            raise UnsupportedError(f"a worker has Oarlock {__version__}, not {self._release}")
        with self._lock:
            if self._runner is None:
                job = pickle.loads(self._job)
                self._runner = Runner(job, job.options.threads or self._threads)
            return self._runner


def _process(plugin: str, batch: _Batch) -> list[Result]:
    plugins: dict[str, Any] = distributed.get_worker().plugins
    if plugin not in plugins:  # a new worker can be given tasks before its plugins are set up
        raise distributed.Reschedule
    job = plugins[plugin]
    results = [entry if isinstance(entry, Result) else job.attempt(entry) for entry in batch]
    for result in results:
        result.notice = result.notice and f"on a worker, {result.notice}"
    return results


def _batches(items: Iterable[Item]) -> Iterator[_Batch]:
    batch: _Batch = []
    size = 0
    for item in items:
        if isinstance(item.content, Exception):
            batch.append(failure(item.sample, item.content))
        elif isinstance(item.content, Page):
            batch.append(_PackedPage.of(item.sample, item.content))
        else:
            batch.append(item)
        size += item.nbytes  # a page is much work, however well it packs
        if len(batch) == _TASK_SAMPLES or size > _TASK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _results(client: Any, plugin: str, items: Iterable[Item]) -> Iterator[Result]:
    pending: deque[tuple[_Batch, Any]] = deque()
    limit, recount = 0, 0.0
    for batch in _batches(items):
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
                cause = "each worker that ran it died; was it out of memory?"
                yield Result(entry.sample, error=cause)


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
            yield lambda items: _results(client, plugin, items)
        except (CancelledError, CommClosedError) as error:
            raise OarlockError(f"the cluster at {address} failed: {error}") from None
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.unregister_worker_plugin(plugin)
