"""The models to write, each with its inputs and a judge of its outputs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from differential.replay import find_fault, model_folder, recordings
from oarlock.formats.read import read_model


@dataclass(frozen=True)
class Case:
    name: str
    read: Callable  # gives the program, from a scratch folder's path
    feeds: list  # of {name: (array, lod)}
    expected: list  # of each feed, every output
    fault: Callable  # how an output differs from the expected one, or None
    output: int | None = None  # the only one that is written

    def for_each_output(self):
        count = len(self.expected[0])
        return [
            replace(
                self,
                name=f"{self.name}.{index}",
                expected=[[outputs[index]] for outputs in self.expected],
                output=index,
            )
            for index in range(count if count > 1 else 0)
        ]


def from_recordings():
    def read(recording, _):
        with model_folder(recording) as folder:
            return read_model(folder)

    for name, recording in recordings().items():
        samples = recording.samples
        yield Case(
            name,
            partial(read, recording),
            [{k: (t.array, t.lod) for k, t in sample.inputs.items()} for sample in samples],
            [sample.outputs for sample in samples],
            partial(find_fault, options=recording.options, check_lod=False),
        )


def from_corpus(root):
    sys.path.insert(0, root)
    from corpus import find

    def feed(sample):
        lods = {name: [offsets.tolist()] for name, offsets in sample.lods.items()}
        return {name: (array, lods.get(name, [])) for name, array in sample.inputs.items()}

    for found in find(Path(root)):
        samples = list(found.samples())
        yield Case(
            found.folder.name,
            lambda scratch, found=found: read_model(found.lay_out(scratch / "source")),
            list(map(feed, samples)),
            [sample.outputs for sample in samples],
            lambda got, expected, found=found: found.fault([got], [expected]),
        )
