"""A kernel: a generator, and the record of its arguments."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar, cast

from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.sizes import peek
from oarlock.engines.native.base.slots import FIRST_EXTERNAL
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.base.views import Constant, View
from oarlock.engines.native.codegen import jit, linker
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.records import Encoded, Record, WordReader, address_words

_Record = TypeVar("_Record", bound=Record)

# The parameters that `KernelCode` declares. A call releases the GIL.
_Entry = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3)


class Kernel(Generic[_Record]):
    def __init__(
        self, record: type[_Record], generate: Callable[[KernelCode, _Record], None]
    ) -> None:
        self._record, self._generate = record, generate

    def __call__(self, **values: Any) -> KernelCall:
        return KernelCall(self, self._record.encode(**values))

    def request(self, signature: tuple[Any, ...]) -> jit.Request:
        return jit.Request(self._generate, signature, self._write)

    def _write(self, request: jit.Request, isa: InstructionSet) -> KernelCode:
        code = KernelCode(isa)
        self._generate(code, self._record.read(WordReader(code), cast(Any, request.signature)))
        return code


def kernel(
    record: type[_Record],
) -> Callable[[Callable[[KernelCode, _Record], None]], Kernel[_Record]]:
    """Decorates a generator. Calling the result with the record's fields gives a `KernelCall`."""
    return lambda generate: Kernel(record, generate)


class KernelCall(NamedTuple):
    kernel: Kernel[Any]
    arguments: Encoded

    def request(self) -> jit.Request:
        return self.kernel.request(self.arguments.signature)

    def run_now(self, isa: InstructionSet, units: int = 1) -> None:
        """Calls the kernel directly, outside any plan, on constants and `View.over` arguments."""
        words: list[int] = []
        for word in self.arguments.words:
            words += map(peek, address_words(word) if isinstance(word, View) else [word])
            if isinstance(word, View) and isinstance(word.buffer, Constant):
                words[-2] += address_of(word.buffer.array)
        (address,) = linker.link(jit.compile_all([self.request()], isa, threads=1), isa)
        bases = (ctypes.c_int64 * FIRST_EXTERNAL)()
        _Entry(address)((ctypes.c_int64 * len(words))(*words), bases, None, 0, 0, units)
