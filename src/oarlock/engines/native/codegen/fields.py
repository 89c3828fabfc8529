"""The kinds of field that a `Record` of kernel arguments may declare.

Each function's docstring says what the planner passes, and its return type is what the generator
sees. A kernel is compiled once for each combination of dtypes, ranks, counts and fixed values.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from oarlock.core.types import Array, DType
from oarlock.engines.native.base.sizes import Traced
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen.code import offset_of
from oarlock.engines.native.codegen.elements import element_of
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import (
    ArgumentError,
    Encoded,
    Field,
    Record,
    Word,
    WordReader,
)
from oarlock.engines.native.codegen.terms import Index, Term

_Seen = TypeVar("_Seen")
_Record = TypeVar("_Record", bound=Record)


class Strided(NamedTuple):
    """A view, as a generator sees it."""

    start: Pointer
    shape: list[Term]
    strides: list[Term]
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    def at(self, *indices: Index) -> Pointer:
        """The address of an element or sub-tensor. The indices are for the leading axes."""
        return self.start + offset_of(indices, self.strides[: len(indices)])


def tensor(*dtypes: DType, rank: int | None = None, like: str = "") -> Strided:
    """A View of one of these dtypes, or of any. `like` names a field whose dtype it must have."""
    return cast(Strided, _Tensor(dtypes, rank, like))


def pointer(*dtypes: DType) -> Pointer:
    """A View, of which the kernel needs only the start."""
    return cast(Pointer, _Pointer(dtypes, None, ""))


def integer() -> Term:
    """A size."""
    return cast(Term, _Integer())


def scalar() -> Pointer:
    """An array of one element, which is passed by value."""
    return cast(Pointer, _Scalar())


def fixed(kind: type[_Seen]) -> _Seen:
    """A compile-time constant. It must be hashable, and its repr must identify it."""
    return cast(_Seen, _Fixed(kind))


def nested(record: type[_Record]) -> _Record:
    """What that record's `encode` gave."""
    return cast(_Record, _Nested(record))


def several(field: _Seen, count: int | None = None) -> list[_Seen]:
    """A sequence of what `field` takes."""
    return cast(list[_Seen], _Several(cast(Field, field), count))


def integers(count: int | None = None) -> list[Term]:
    return several(integer(), count)


def optional(field: _Seen) -> _Seen | None:
    """What `field` takes, or None."""
    return cast("_Seen | None", _Optional(cast(Field, field)))


def _expect(value: Any, kind: type | tuple[type, ...]) -> None:
    if not isinstance(value, kind):
        raise ArgumentError(f"expected {kind}, got {type(value).__name__}")


class _Pointer(Field):
    def __init__(self, dtypes: tuple[DType, ...], rank: int | None, like: str) -> None:
        self._dtypes, self._rank, self._like = dtypes, rank, like

    def encode(self, value: View, words: list[Word], others: Mapping[str, Any]) -> Hashable:
        _expect(value, View)
        allowed = (others[self._like].dtype,) if self._like else self._dtypes
        if allowed and value.dtype not in allowed:
            raise ArgumentError(f"expected {' or '.join(map(str, allowed))}, got {value.dtype}")
        if self._rank is not None and value.rank != self._rank:
            raise ArgumentError(f"expected rank {self._rank}, got {value.rank}")
        words.append(value)
        return value.dtype

    def read(self, reader: WordReader, signature: Any) -> Any:
        return reader.pointer(element_of(signature))


class _Tensor(_Pointer):
    def encode(self, value: View, words: list[Word], others: Mapping[str, Any]) -> Hashable:
        dtype = super().encode(value, words, others)
        if len(value.strides) != value.rank:
            raise ArgumentError(f"{len(value.strides)} strides for rank {value.rank}")
        words += value.shape
        words += value.strides
        return dtype, value.rank

    def read(self, reader: WordReader, signature: Any) -> Strided:
        dtype, rank = signature
        start = super().read(reader, dtype)
        return Strided(start, reader.integers(rank), reader.integers(rank), dtype)


class _Integer(Field):
    def encode(self, value: Any, words: list[Word], others: Mapping[str, Any]) -> None:
        _expect(value, (int, Traced))
        words.append(value)

    def read(self, reader: WordReader, signature: None) -> Term:
        return reader.place().get()


class _Scalar(Field):
    def encode(self, value: Array, words: list[Word], others: Mapping[str, Any]) -> Hashable:
        if value.size != 1 or value.itemsize > 8:
            raise ArgumentError(f"{value.dtype}{list(value.shape)} is not one word")
        words.append(int.from_bytes(value.tobytes().ljust(8, b"\0"), "little", signed=True))
        return value.dtype

    def read(self, reader: WordReader, signature: DType) -> Pointer:
        return reader.place().cast(element_of(signature))


class _Fixed(Field):
    def __init__(self, kind: type) -> None:
        self._kind = kind

    def encode(self, value: Hashable, words: list[Word], others: Mapping[str, Any]) -> Hashable:
        _expect(value, self._kind)
        return value

    def read(self, reader: WordReader, signature: Any) -> Any:
        return signature


class _Nested(Field):
    def __init__(self, record: type[Record]) -> None:
        self._record = record

    def encode(self, value: Encoded, words: list[Word], others: Mapping[str, Any]) -> Hashable:
        _expect(value, Encoded)
        if value.record is not self._record:
            raise ArgumentError(f"expected {self._record.__name__}, got {value.record.__name__}")
        words += value.words
        return value.signature

    def read(self, reader: WordReader, signature: Any) -> Record:
        return self._record.read(reader, signature)


class _Several(Field):
    def __init__(self, field: Field, count: int | None) -> None:
        self._field, self._count = field, count

    def encode(self, value: Any, words: list[Word], others: Mapping[str, Any]) -> Hashable:
        _expect(value, (list, tuple))
        if self._count is not None and len(value) != self._count:
            raise ArgumentError(f"expected {self._count} values, got {len(value)}")
        return tuple([self._field.encode(item, words, others) for item in value])

    def read(self, reader: WordReader, signature: Any) -> list[Any]:
        return [self._field.read(reader, part) for part in signature]


class _Optional(Field):
    def __init__(self, field: Field) -> None:
        self._field = field

    def encode(self, value: Any, words: list[Word], others: Mapping[str, Any]) -> Hashable:
        return () if value is None else (self._field.encode(value, words, others),)

    def read(self, reader: WordReader, signature: Any) -> Any:
        return self._field.read(reader, signature[0]) if signature else None
