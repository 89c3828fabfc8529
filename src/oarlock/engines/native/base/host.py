"""Detects this machine's instruction set and caches, with the environment's overrides."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Collection, Mapping
from functools import cache

import llvmlite.binding as llvm

from oarlock.engines.native.base.caches import USUAL_CACHES, own_caches
from oarlock.engines.native.base.target import (
    VECTOR_SHAPES,
    Budgets,
    Capability,
    InstructionSet,
    Target,
)
from oarlock.errors import InputError

# The instructions that each name in OARLOCK_TWINS emulates.
EMULATIONS = {
    "amx": (Capability.AMX_BFLOAT16, Capability.AMX_INT8, Capability.VNNI),
    "vnni": (Capability.VNNI,),
    "avx512-bf16": (Capability.AVX512_BFLOAT16, Capability.VNNI),
    "pmaddwd": (Capability.PAIRS,),
    "arm-dot": (Capability.ARM_DOT,),
    "arm-bf16": (Capability.ARM_BFLOAT16, Capability.ARM_DOT),
    "none": (),
}
# What each name in OARLOCK_BASELINE needs. Kernels for one serve every processor that has that.
_V2 = ("sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
BASELINES = {
    "x86-64-v2": _V2,
    "x86-64-v3": _V3,
    "x86-64-v4": (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
}
_VARIABLES: dict[str, Collection[str]] = {
    "VECTORS": VECTOR_SHAPES,
    "TWINS": EMULATIONS,
    "BASELINE": BASELINES,
}
ARM_DOT_BIT, ARM_BFLOAT16_BIT = (16, 20), (26, 14)  # an entry of Linux's auxv, and a bit of that
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def current_target() -> Target:
    return _target(*(os.environ.get(f"OARLOCK_{name}", "") for name in _VARIABLES))


@cache
def _target(vectors: str, emulated: str, baseline: str) -> Target:
    for (variable, known), name in zip(_VARIABLES.items(), (vectors, emulated, baseline)):
        if name and name not in known:
            raise InputError(f"OARLOCK_{variable} is one of {', '.join(known)}, not {name!r}")
    try:
        features = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot read them on every system; the baseline is always safe.
        features = {}
    # LLVM's linker misreads Windows' own object format wherever an offset is negative.
    triple = llvm.get_process_triple().replace("windows-msvc", "windows-gnu-elf")
    if triple.startswith(("aarch64", "arm64")):
        features |= _arm_features()
    cpu, caches = llvm.get_host_cpu_name(), own_caches()
    if baseline:
        if lacking := [name for name in BASELINES[baseline] if not features.get(name)]:
            raise InputError(
                f"OARLOCK_BASELINE is {baseline}, but this processor lacks {lacking[0]}"
            )
        cpu, features, caches = baseline, dict.fromkeys(BASELINES[baseline], True), USUAL_CACHES
    isa = instruction_set(triple, cpu, features, vectors)
    if emulated:
        kept = (Capability.MASKS,) if isa.has(Capability.MASKS) else ()
        isa = isa._replace(capabilities=kept + EMULATIONS[emulated], emulated=EMULATIONS[emulated])
    return Target(isa, caches, Budgets.for_caches(caches))


def request_tiles() -> bool:
    """Linux lets a process use the tiles only after it has asked. Windows needs no asking."""
    if sys.platform != "linux":
        return True
    return bool(ctypes.CDLL(None).syscall(_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA) == 0)


def _arm_features() -> dict[str, bool]:
    """The Arm features that LLVM does not report."""
    if sys.platform == "linux":
        ask = ctypes.CDLL(None).getauxval
        bits = {"dotprod": ARM_DOT_BIT, "bf16": ARM_BFLOAT16_BIT}
        return {name: bool(ask(entry) >> bit & 1) for name, (entry, bit) in bits.items()}
    return {"dotprod": sys.platform == "darwin"}  # All of Apple's cores have it.


def instruction_set(
    triple: str, cpu: str, features: Mapping[str, bool], vectors: str = ""
) -> InstructionSet:
    """`vectors` names a vector width to use in place of the processor's own."""
    present = {name for name, has in features.items() if has}
    if not triple.startswith("x86"):
        own = "neon"
    elif present >= {"avx512f", "avx512vl", "avx512bw", "avx512dq"}:
        own = "avx512"
    else:
        own = "avx2" if "avx" in present else "sse"
    shape = vectors or own
    if shape != "avx512":
        present = {name for name in present if not name.startswith("avx512")}
    flags = ",".join(f"{'+' if name in present else '-'}{name}" for name in sorted(features))
    found = _capabilities(shape, cpu, present) if shape == own else {}
    capabilities = tuple(capability for capability, has in found.items() if has)
    return InstructionSet(triple, cpu, flags, VECTOR_SHAPES[shape], shape == own, capabilities)


def _capabilities(shape: str, cpu: str, present: set[str]) -> dict[Capability, bool]:
    if shape == "neon":
        return {
            Capability.ARM_DOT: "dotprod" in present,
            Capability.ROUND_BFLOAT16: "bf16" in present,
            # On Apple's cores it multiplies no faster than float32 does.
            Capability.ARM_BFLOAT16: "bf16" in present and not cpu.startswith("apple"),
        }
    if shape == "avx512":
        return {
            Capability.MASKS: True,
            Capability.PAIRS: True,
            Capability.VNNI: "avx512vnni" in present,
            Capability.ROUND_BFLOAT16: "avx512bf16" in present,
            # Nor does this on Intel's.
            Capability.AVX512_BFLOAT16: "avx512bf16" in present and cpu.startswith("znver"),
            Capability.AMX_INT8: "amx-int8" in present,
            Capability.AMX_BFLOAT16: "amx-bf16" in present,
        }
    return {
        Capability.PAIRS: shape == "sse" or "avx2" in present,
        Capability.VNNI: shape == "avx2" and "avxvnni" in present,
    }
