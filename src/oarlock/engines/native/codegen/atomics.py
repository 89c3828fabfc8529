"""Atomic operations on 64-bit words, in generated code."""

from __future__ import annotations

from oarlock.engines.native.codegen.elements import BIT, I64, Element
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Term, emitted

_EXCHANGE = Element("{i64, i1}", "other", 0)


def read(word: Pointer) -> Term:
    return emitted(word.flow, I64, 0, f"load atomic i64, {word.address} acquire, align 8")


def write(word: Pointer, value: Term) -> None:
    word.flow.emit(f"store atomic {value}, {word.address} release, align 8")


def update(word: Pointer, operation: str, value: Term) -> Term:
    """An atomic read-modify-write. Returns the old value."""
    return emitted(word.flow, I64, 0, f"atomicrmw {operation} {word.address}, {value} acq_rel")


def replace(word: Pointer, old: Term, new: Term) -> Term:
    """Compare and swap. Returns whether the word still held `old`."""
    instruction = f"cmpxchg {word.address}, {old}, {new} acq_rel acquire"
    outcome = emitted(word.flow, _EXCHANGE, 0, instruction)
    return emitted(word.flow, BIT, 0, f"extractvalue {outcome}, 1")
