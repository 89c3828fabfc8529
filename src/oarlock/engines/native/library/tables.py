"""Lays out a library's data: the weights, the templates, and the tables that describe the model."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.types import INT32, INT64, Array, DType
from oarlock.engines.native.base.blob import Blob
from oarlock.engines.native.base.ports import InputForm
from oarlock.engines.native.base.slots import FIRST_EXTERNAL
from oarlock.engines.native.library import structures as at
from oarlock.engines.native.library.coverage import Coverage
from oarlock.engines.native.library.platforms import Variant
from oarlock.engines.native.library.shapes import InputRanges, show_sizes
from oarlock.engines.native.library.stages import Alias, SegmentStage, StageList
from oarlock.engines.native.library.structures import MOST_AXES, StructLayout
from oarlock.engines.native.runtime.template import Output, SizeTensor, Template
from oarlock.engines.native.schedule.launches import literal
from oarlock.errors import UnsupportedError

_MOST_BYTES = 2**31 - (64 << 20)  # Code reaches its data by 32-bit offsets.
_UINT16: DType = np.dtype("uint16")
_NO_CONTROLS = dict.fromkeys(range(32), " ")


class PlannedVariant(NamedTuple):
    variant: Variant
    model: StageList
    coverage: Coverage


class Tables:
    """Each method adds something to the data, and returns its offset."""

    def __init__(self, variants: Sequence[PlannedVariant], kernels: Sequence[str]) -> None:
        self.blob = Blob()
        self._kernels = {name: number for number, name in enumerate(kernels)}
        self._by_contents: dict[bytes, int] = {}
        self.text("oarlock")  # so that no table has the offset 0
        templates = [
            x for each in variants for own in each.coverage.templates.values() for x in own
        ]
        replays = [template.replay for template in templates]
        counts = (len(x.inputs) + len(x.constants) + len(x.instructions) for x in replays)
        self._registers = max(counts, default=0)
        self.register_dtype = _UINT16 if self._registers <= 1 << 16 else INT32
        self._weights = {id(x): self.array(x) for each in templates for x in each.constants}
        self.weight_bytes = self.blob.nbytes
        if self.weight_bytes > _MOST_BYTES:
            raise UnsupportedError(
                f"the packed weights take {self.weight_bytes:,} bytes, and a library holds up to "
                f"{_MOST_BYTES:,}. Use int8, or fewer variants."
            )
        self.variants = self._records(at.VARIANT, map(self._variant, variants))

    def array(self, array: Array) -> int:
        """Equal arrays are stored once: variants share those that they pack alike."""
        if not array.flags.c_contiguous:
            return self.blob.place(array)
        digest = hashlib.sha256(array.reshape(-1).view(np.uint8).data).digest()
        if digest not in self._by_contents:
            self._by_contents[digest] = self.blob.place(array)
        return self._by_contents[digest]

    def text(self, template: str) -> int:
        """A format string for up to two numbers."""
        text = template.translate(_NO_CONTROLS).format(at.FIRST_NUMBER, at.SECOND_NUMBER)
        return self.array(np.frombuffer(text.encode(errors="replace") + b"\0", np.uint8))

    def inputs(self, inputs: Sequence[InputRanges]) -> int:
        return self._records(at.INPUT, map(self._input, inputs))

    def _input(self, given: InputRanges) -> dict[str, int]:
        subject, rank = f"input {literal(repr(given.name))}", len(given.sizes)
        axes = (
            {
                "lowest": sizes[0],
                "highest": sizes[-1],
                "message": self.text(
                    f"{subject} takes {show_sizes(sizes)} on axis {axis}, but got {{}}"
                ),
            }
            for axis, sizes in enumerate(given.sizes)
        )
        return {
            "rank": rank,
            "axes": self._records(at.AXIS, axes),
            "wrong_rank": self.text(f"{subject} takes rank {rank}, but got rank {{}}"),
            "is_null": self.text(f"{subject} has a null pointer for its data"),
            "is_output": self.text(f"{subject} lies in an output, which this run writes. Copy it."),
        }

    def _words(self, words: Iterable[int]) -> int:
        return self.array(np.array(list(words), INT64))

    def _records(self, layout: StructLayout, records: Iterable[dict[str, int]]) -> int:
        return self._words(record[name] for record in records for name in layout.fields)

    def _variant(self, planned: PlannedVariant) -> dict[str, int]:
        model = planned.model
        made = [value for x in model.stages if isinstance(x, SegmentStage) for value in x.outputs]
        aliases = dict.fromkeys(x.target for x in model.stages if isinstance(x, Alias))
        numbers: dict[Value | None, int] = {
            value: number for number, value in enumerate([*model.inputs, *made, *aliases])
        }
        end = at.HANDLE.words + len(numbers) * at.VALUE.words  # of the handle so far
        stages, longest_key = [], 0
        for stage in model.stages:
            record = {"segment": 0, "source": -1, "target": -1, "skipped": 0}
            if isinstance(stage, SegmentStage):
                templates = planned.coverage.templates[stage.ports.number][::-1]
                segment = self._segment(stage, templates, numbers) | {"state": end}
                end += (
                    1 + segment["key_words"] + max([0, *(len(x.replay.wanted) for x in templates)])
                )
                longest_key = max(longest_key, segment["key_words"])
                record["segment"] = self._records(at.SEGMENT, [segment])
            elif isinstance(stage, Alias):
                record |= {"source": numbers[stage.source], "target": numbers[stage.target]}
            else:
                record |= {"source": numbers.get(stage.condition, -1), "skipped": stage.stages}
            stages.append(record)
        bases = end + longest_key + self._registers
        return {
            "needs": planned.variant.needs.value,
            "stages": self._records(at.STAGE, stages),
            "stage_count": len(stages),
            "value_count": len(numbers),
            "outputs": self._words(numbers[value] for value in model.outputs),
            "handle_words": bases + FIRST_EXTERNAL + len(numbers) + 1,
            "key": end,
            "registers": end + longest_key,
            "bases": bases,
        }

    def _segment(
        self, stage: SegmentStage, templates: Sequence[Template], numbers: dict[Value | None, int]
    ) -> dict[str, int]:
        operands = (
            {"value": numbers[value], "known_itemsize": value.dtype.itemsize * is_known}
            for value, is_known in zip(stage.inputs, stage.ports.is_known)
        )
        most_inputs = max([1, *(len(template.replay.inputs) for template in templates)])
        return {
            "operands": self._records(at.OPERAND, operands),
            "operand_count": len(stage.inputs),
            "first_result": numbers[stage.outputs[0]] if stage.outputs else 0,
            "result_count": len(stage.outputs),
            "templates": self._records(at.TEMPLATE, map(self._template, templates)),
            "template_count": len(templates),
            "key_words": len(stage.inputs) * at.FORM_WORDS + most_inputs,
        }

    def _template(self, template: Template) -> dict[str, int]:
        replay, (places, symbols) = template.replay, template.links
        # A link names a kernel by a negative number, and a constant by its offset.
        kernels = (~self._kernels[kernel.name] for kernel in template.kernels)
        targets = np.array([*kernels, *(self._weights[id(x)] for x in template.constants)], INT32)
        return {
            "forms": self._words(word for form in template.preconditions for word in _form(form)),
            "instructions": self.array(replay.instructions.astype(self.register_dtype)),
            "instruction_count": len(replay.instructions),
            "constants": self.array(replay.constants),
            "constant_count": len(replay.constants),
            "wanted": self.array(replay.wanted.astype(self.register_dtype)),
            "wanted_count": len(replay.wanted),
            "links": self.array(np.stack([places, targets[symbols]], axis=1)),
            "link_count": len(places),
            "word_count": template.word_count,
            "results": self._records(at.RESULT, map(_result, template.results)),
            "faults": self._words(map(self.text, template.faults)),
        }


def _form(form: InputForm) -> list[int]:
    dims = form.shape or ()
    return [form.rank, *dims, *[0] * (MOST_AXES - len(dims))]


def _result(result: object) -> dict[str, int]:
    assert isinstance(result, Output | SizeTensor)
    if len(result.shape) > MOST_AXES:
        raise UnsupportedError(
            f"a result has rank {len(result.shape)}, and a library's limit is {MOST_AXES}"
        )
    return {
        "itemsize": result.dtype.itemsize,
        "rank": len(result.shape),
        "dims": result.shape.start,
        "elements": result.elements.start if isinstance(result, SizeTensor) else 0,
    }
