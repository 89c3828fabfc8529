"""A kernel: a generator, and the record of its arguments."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from oarlock.core.types import Array
from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.sizes import peek
from oarlock.engines.native.base.slots import FIRST_EXTERNAL
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import jit
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.records import Encoded, Record, WordReader, address_words

_Record = TypeVar("_Record", bound=Record)

# The parameters that `KernelCode` declares. A call releases the GIL.
_Entry = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3)
# Takes the first unit, the end of the units, and the scratch memory.
DirectCall = Callable[[int, int, Array | None], None]


class Kernel(Generic[_Record]):
    def __init__(
        self, record: type[_Record], generate: Callable[[KernelCode, _Record], None]
    ) -> None:
        self._record, self._generate = record, generate

    def __call__(self, **values: Any) -> KernelCall:
        return KernelCall(self, self._record.encode(**values))

    def address(self, isa: InstructionSet, signature: tuple[Any, ...]) -> int:
        return jit.load(self._generate, isa, signature, self.write)

    def request(self, signature: tuple[Any, ...]) -> jit.Request:
        return jit.Request(self._generate, signature, self.write)

    def write(self, isa: InstructionSet, signature: tuple[Any, ...]) -> KernelCode:
        code = KernelCode(isa)
        self._generate(code, self._record.read(WordReader(code), signature))
        return code


def kernel(
    record: type[_Record],
) -> Callable[[Callable[[KernelCode, _Record], None]], Kernel[_Record]]:
    """Decorates a generator. Calling the result with the record's fields gives a `KernelCall`."""
    return lambda generate: Kernel(record, generate)


class KernelCall(NamedTuple):
    kernel: Kernel[Any]
    arguments: Encoded

    def address(self, isa: InstructionSet) -> int:
        """The address of the machine code, which is compiled if need be."""
        return self.kernel.address(isa, self.arguments.signature)

    def prepared(self, isa: InstructionSet) -> DirectCall:
        """A function that calls the kernel directly, outside any plan, on `View.over` arguments."""
        words: list[int] = []
        for word in self.arguments.words:
            words += map(peek, address_words(word) if isinstance(word, View) else [word])
        entry, encoded = _Entry(self.address(isa)), (ctypes.c_int64 * len(words))(*words)

        def call(begin: int, end: int, scratch: Array | None) -> None:
            bases = (ctypes.c_int64 * FIRST_EXTERNAL)()
            entry(encoded, bases, None if scratch is None else address_of(scratch), 0, begin, end)

        return call

    def run_now(self, isa: InstructionSet, units: int = 1) -> None:
        self.prepared(isa)(0, units, None)
