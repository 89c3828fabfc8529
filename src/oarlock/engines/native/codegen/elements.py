"""The scalar types of generated code. Unlike LLVM's, an integer type has a signedness."""

from __future__ import annotations

from typing import Literal, NamedTuple

from oarlock.core.types import BFLOAT16, FLOAT32, FLOAT64, DType


class Element(NamedTuple):
    llvm: str
    kind: Literal["float", "bfloat", "signed", "unsigned", "other"]
    bits: int

    @property
    def mangled(self) -> str:
        """As it is spelled in an intrinsic's name."""
        return f"f{self.bits}" if self.kind == "float" else self.llvm


def signed(bits: int) -> Element:
    return Element(f"i{bits}", "signed", bits)


def unsigned(bits: int) -> Element:
    return Element(f"i{bits}", "unsigned", bits)


F32 = Element("float", "float", 32)
F64 = Element("double", "float", 64)
BF16 = Element("i16", "bfloat", 16)  # only ever moved or converted
BFLOAT = Element("bfloat", "other", 16)  # the same bits, as the intrinsics take them
I8, I32, I64 = map(signed, (8, 32, 64))
BIT, U8, U16, U32 = map(unsigned, (1, 8, 16, 32))
ADDRESS = Element("ptr", "other", 64)
VOID = Element("void", "other", 0)


def element_of(dtype: DType) -> Element:
    """The type in memory. A dtype that kernels cannot compute with is moved as raw bits."""
    if dtype == FLOAT32:
        return F32
    if dtype == FLOAT64:
        return F64
    if dtype == BFLOAT16:
        return BF16
    return (signed if dtype.kind == "i" else unsigned)(8 * dtype.itemsize)
