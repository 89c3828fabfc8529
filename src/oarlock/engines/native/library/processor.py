"""Generates the function that finds out which `Feature`s the processor has."""

from __future__ import annotations

from oarlock.engines.native.base.host import ARM_BFLOAT16_BIT, ARM_DOT_BIT
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import I32, I64, U32
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.library.platforms import Feature
from oarlock.engines.native.library.system import System

# LLVM has no intrinsic for CPUID, and only the host's assembler is loaded. So this is machine code:
# push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi; cpuid; store eax to edx at r8; pop rbx; ret.
_CPUID = bytes.fromhex("53 4989d0 89f8 89f1 0fa2 418900 41895804 41894808 4189500c 5b c3")
CPUID_FUNCTION = (
    "define internal x86_64_sysvcc void @cpuid(i32, i32, ptr) naked noinline nounwind prologue "
    f"[{len(_CPUID)} x i8] [{', '.join(f'i8 {byte}' for byte in _CPUID)}] {{\nunreachable\n}}"
)
_AMD = int.from_bytes(b"Auth", "little")
_WINDOWS_ARM_DOT = 43  # PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE


def find_features(system: System) -> None:
    code, found = system.code, system.code.number(0)
    present = _on_x86(system) if system.where.is_x86 else _on_arm(system)
    for feature, has in present.items():
        found |= has.to(I64) * feature.value
    code.returns(found)


def _has_bits(word: Term, *bits: int) -> Term:
    mask = sum(1 << bit for bit in bits)
    return (word & mask).equals(mask)


def _cpuid(code: Code, leaf: int, subleaf: int = 0) -> list[Term]:
    registers = code.stack(U32, 4)
    code.emit(f"call x86_64_sysvcc void @cpuid(i32 {leaf}, i32 {subleaf}, {registers.address})")
    return [(registers + n).get().to(I64) for n in range(4)]


def _on_x86(system: System) -> dict[Feature, Term]:
    code = system.code
    (last_leaf, vendor, _, _), basic = _cpuid(code, 0), _cpuid(code, 1)[2]
    # FMA, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX and F16C.
    code.return_if((last_leaf < 7) | ~_has_bits(basic, 12, 20, 22, 23, 27, 28, 29), code.number(0))
    saved = system.invoke("llvm.x86.xgetbv", I64, "i32 0")  # the registers that the system saves
    last_subleaf, extended, more, _ = _cpuid(code, 7)
    has_lzcnt = _has_bits(_cpuid(code, 0x80000001)[2], 5)
    has_bfloat16 = (last_subleaf >= 1) & _has_bits(_cpuid(code, 7, 1)[0], 5)
    return {
        Feature.AVX2: _has_bits(saved, 1, 2) & _has_bits(extended, 3, 5, 8) & has_lzcnt,
        # F, DQ, CD, BW and VL.
        Feature.AVX512: _has_bits(saved, 5, 6, 7) & _has_bits(extended, 16, 17, 28, 30, 31),
        Feature.VNNI: _has_bits(more, 11),
        Feature.AMD_BFLOAT16: has_bfloat16 & vendor.equals(_AMD),
    }


def _on_arm(system: System) -> dict[Feature, Term]:
    if system.where.system == "macos":
        return {}
    if system.where.system == "windows":
        answer = system.invoke("IsProcessorFeaturePresent", I32, f"i32 {_WINDOWS_ARM_DOT}")
        return {Feature.DOT: answer.differs(0)}
    bits = {Feature.DOT: ARM_DOT_BIT, Feature.ARM_BFLOAT16: ARM_BFLOAT16_BIT}
    return {
        feature: _has_bits(system.invoke("getauxval", I64, f"i64 {entry}"), bit)
        for feature, (entry, bit) in bits.items()
    }
