"""The structures that a library's code reads: tables in its data, and a handle's own memory.

Every field is a 64-bit word. In a table, a list or a text is an offset from the start of the data.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import I8, I64, Element
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.library.system import LOCK_WORDS, symbol

MOST_AXES = 8
MESSAGE_BYTES = 512
FIRST_NUMBER, SECOND_NUMBER = "\x01", "\x02"  # stand for numbers in a message
DATA, KERNELS = "data", "kernels"  # the symbols of the library's data, and its list of kernels


class Status(IntEnum):
    """What a run returns."""

    OK = 0
    BAD_POINTER = 1
    BAD_SHAPE = 2
    BAD_DATA = 3
    NO_MEMORY = 4
    BUSY = 5


class StructLayout(NamedTuple):
    """The fields of a structure, in order, each with its number of words."""

    fields: dict[str, int]

    @staticmethod
    def of(names: str, **arrays: int) -> StructLayout:
        return StructLayout(dict.fromkeys(names.split(), 1) | arrays)

    @property
    def words(self) -> int:
        return sum(self.fields.values())

    def offset(self, name: str) -> int:
        return sum(list(self.fields.values())[: list(self.fields).index(name)])


TENSOR = StructLayout.of("data rank", dims=MOST_AXES)  # the header's oarlock_tensor
# Memory that grows: where it was allocated, and the aligned part of that.
BLOCK = StructLayout.of("allocation start nbytes")
VALUE = StructLayout.of("", tensor=TENSOR.words, block=BLOCK.words)

AXIS = StructLayout.of("lowest highest message")
INPUT = StructLayout.of("rank axes wrong_rank is_null is_output")  # The last three are messages.
# `dims` and `elements` are places among a plan's numbers. If kernels write it, `elements` is 0.
RESULT = StructLayout.of("itemsize rank dims elements")
TEMPLATE = StructLayout.of(
    "forms instructions instruction_count constants constant_count wanted wanted_count "
    "links link_count word_count results faults"
)
OPERAND = StructLayout.of(
    "value known_itemsize"
)  # The itemsize is 0 unless plans read its contents.
# At `state` a handle holds its template, the key that chose that, and the plan's numbers.
SEGMENT = StructLayout.of(
    "operands operand_count first_result result_count templates template_count state key_words"
)
# If `segment` is 0, it copies the tensor `source` to `target`. With no target it skips that many
# stages, unless the source is a condition that holds. A missing value is -1.
STAGE = StructLayout.of("segment source target skipped")
# The last four are places in a handle.
VARIANT = StructLayout.of(
    "needs stages stage_count value_count outputs handle_words key registers bases"
)
HANDLE = StructLayout.of(
    "variant threads team workers is_running generation is_closing",
    arena=BLOCK.words,
    mutex=LOCK_WORDS,
    condition=LOCK_WORDS,
    message=MESSAGE_BYTES // 8,
    values=0,  # The inputs come first. Then come the places that the variant and segments name.
)
WORKER = StructLayout.of("handle member thread")
FORM_WORDS = 1 + MOST_AXES  # in a key, for each operand: its rank, and its dims if it is known


class Struct:
    """A structure in generated code."""

    def __init__(self, code: Code, layout: StructLayout, start: Pointer | Term) -> None:
        self._code, self._layout = code, layout
        self.start = start.cast(I64) if isinstance(start, Pointer) else Pointer(code, start, I64)

    def __getitem__(self, name: str) -> Term:
        return self.at(name).get()

    def __setitem__(self, name: str, value: Index) -> None:
        self.at(name).set(self._code.number(value).to(I64))

    def at(self, name: str) -> Pointer:
        return self.start + self._layout.offset(name)

    def inner(self, name: str, layout: StructLayout) -> Struct:
        return Struct(self._code, layout, self.at(name))

    def nth(self, index: Index) -> Struct:
        """Of an array that starts with this one."""
        return Struct(self._code, self._layout, self.start + index * self._layout.words)

    def array(self, name: str, element: Element) -> Pointer:
        """The list in the library's data that a field names."""
        return in_data(self._code, self[name]).cast(element)

    def first(self, name: str, layout: StructLayout) -> Struct:
        return Struct(self._code, layout, self.array(name, I64))

    def each(self, name: str, layout: StructLayout, count: Index) -> Iterator[tuple[Term, Struct]]:
        first = self.first(name, layout)
        for index in self._code.range(0, count):
            yield index, first.nth(index)


def in_data(code: Code, offset: Index) -> Pointer:
    return Pointer(code, symbol(code, DATA), I8) + offset
