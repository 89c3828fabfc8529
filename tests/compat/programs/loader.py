"""`DataLoader`, as Taskflow uses it to batch a predictor's inputs. Recorded with Paddle 3.3.1."""

import json

import numpy as np
import paddle
from paddle.io import BatchSampler, DataLoader, Dataset, IterableDataset


class Rows(Dataset):
    def __len__(self):
        return 5

    def __getitem__(self, index):
        return np.int32([index, 7]), index, {"half": index / 2, "text": f"row {index}"}


class Stream(IterableDataset):
    def __iter__(self):
        return (np.float32([number]) for number in range(3))


def described(batch):
    if isinstance(batch, paddle.Tensor):
        return [batch.numpy().dtype.name, batch.tolist()]
    if isinstance(batch, dict):
        return {key: described(part) for key, part in batch.items()}
    return [described(part) for part in batch] if isinstance(batch, list) else batch


def joined(rows):
    return np.concatenate([row[0] for row in rows]), len(rows)


loaders = {
    "by size": DataLoader(Rows(), batch_size=2),
    "whole batches": DataLoader(Rows(), batch_size=2, drop_last=True),
    "by sampler": DataLoader(Rows(), batch_sampler=BatchSampler(Rows(), batch_size=3)),
    "collated": DataLoader(Rows(), batch_size=4, collate_fn=joined, return_list=True),
    "stream": DataLoader(Stream(), batch_size=2),
}
seen = {name: [described(batch) for batch in loader] for name, loader in loaders.items()}
seen["lengths"] = [len(loaders["by size"]), len(loaders["whole batches"])]
print(json.dumps(seen))
