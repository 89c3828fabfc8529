"""A kernel's arguments, declared once as a subclass of `Record` whose attributes are `fields`.

The planner gives each field a value: a view, a size or a constant. `Record.encode` checks the
values and turns them into 64-bit words, with a signature that describes the words. The kernel is
generated for that signature, and `Record.read` gives its generator the same fields as terms and
pointers.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from oarlock.engines.native.base.sizes import Size
from oarlock.engines.native.base.slots import SCRATCH
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import I64, Element
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Term

# A view stands for its address, which only a finished plan knows.
Word = View | Size
_Record = TypeVar("_Record", bound="Record")


class ArgumentError(RuntimeError):
    """A kernel's arguments do not match its record. That is a bug in the engine."""


def address_words(view: View) -> tuple[Size, Size, Size]:
    """A slot in `bases`, a byte offset, and the bytes by which each piece of a step shifts it."""
    buffer = view.buffer
    return buffer.slot, buffer.start + view.offset * view.dtype.itemsize, buffer.shift


class WordReader:
    def __init__(self, code: KernelCode) -> None:
        self.code = code
        self._next = 0

    def place(self) -> Pointer:
        """The address of the next word."""
        self._next += 1
        return self.code.words + (self._next - 1)

    def integers(self, count: int) -> list[Term]:
        return [self.place().get() for _ in range(count)]

    def pointer(self, element: Element) -> Pointer:
        """Reads what `address_words` wrote."""
        code = self.code
        slot, offset, shift = self.integers(3)
        base = slot.equals(SCRATCH).select(code.scratch.address.to(I64), (code.bases + slot).get())
        return Pointer(code, base + offset + shift * code.first_piece, element)


class Field:
    def encode(self, value: Any, words: list[Word], others: Mapping[str, Any]) -> Hashable:
        """Appends the value's words. Returns all that `read` needs to know about them."""
        raise NotImplementedError

    def read(self, reader: WordReader, signature: Any) -> Any:
        raise NotImplementedError


class Encoded(NamedTuple):
    record: type[Record]
    signature: tuple[Hashable, ...]
    words: Sequence[Word]


class Record:
    _declared: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        cls._declared = cls._declared | own

    @classmethod
    def encode(cls, **values: Any) -> Encoded:
        if values.keys() != cls._declared.keys():
            raise ArgumentError(f"{cls.__name__} takes {list(cls._declared)}, not {list(values)}")
        words: list[Word] = []
        signature = []
        for name, field in cls._declared.items():
            try:
                signature.append(field.encode(values[name], words, values))
            except ArgumentError as error:
                raise ArgumentError(f"{cls.__name__}.{name}: {error}") from None
        return Encoded(cls, tuple(signature), words)

    @classmethod
    def read(cls: type[_Record], reader: WordReader, signature: Sequence[Any]) -> _Record:
        record = cls()
        for (name, field), part in zip(cls._declared.items(), signature, strict=True):
            setattr(record, name, field.read(reader, part))
        return record
