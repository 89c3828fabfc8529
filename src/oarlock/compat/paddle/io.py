"""`paddle.io`, as far as toolkits use it to feed a predictor: batches in order, in one process."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from oarlock.compat.absent import Partial, inference_only
from oarlock.compat.paddle.tensor import Tensor, to_tensor

__all__ = ["BatchSampler", "DataLoader", "Dataset", "IterableDataset"]


class Dataset:
    pass


class IterableDataset(Dataset):
    pass


class BatchSampler(Partial):
    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if shuffle:
            raise inference_only("shuffling a data set")
        self.sampler = range(len(dataset)) if sampler is None else sampler
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        remaining = iter(self.sampler)
        while batch := list(islice(remaining, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + bool(rest and not self.drop_last)


class DataLoader(Partial):
    def __init__(
        self,
        dataset: Any,
        *,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,  # which changes no batch
    ) -> None:
        if not return_list or batch_size is None:
            raise inference_only("a DataLoader without return_list or batch_size")
        self.dataset, self.collate_fn = dataset, collate_fn or _stacked
        # Such a data set has no indices, so its samples are grouped in their place.
        self._streams = isinstance(dataset, IterableDataset)
        if batch_sampler is None:
            sampler = dataset if self._streams else None
            batch_sampler = BatchSampler(dataset, sampler, shuffle, batch_size, drop_last)
        self.batch_sampler = batch_sampler

    def __iter__(self) -> Iterator[Any]:
        for group in self.batch_sampler:
            samples = group if self._streams else [self.dataset[index] for index in group]
            yield _as_tensors(self.collate_fn(samples))

    __call__ = __iter__

    def __len__(self) -> int:
        return len(self.batch_sampler)


def _stacked(samples: Iterable[Any]) -> Any:
    first, *_ = samples = list(samples)
    if isinstance(first, Mapping):
        return {key: _stacked(sample[key] for sample in samples) for key in first}
    if isinstance(first, list | tuple):
        return [_stacked(field) for field in zip(*samples, strict=True)]
    return samples if isinstance(first, str | bytes) else np.stack(samples)


def _as_tensors(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _as_tensors(part) for key, part in batch.items()}
    if isinstance(batch, list | tuple):
        return [_as_tensors(part) for part in batch]
    return to_tensor(batch) if isinstance(batch, np.ndarray | Tensor) else batch
