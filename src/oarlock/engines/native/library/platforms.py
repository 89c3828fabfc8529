"""The systems that a library can be written for, and the variants of its code on each."""

from __future__ import annotations

import platform
import sys
from enum import IntFlag, auto
from typing import NamedTuple

from oarlock.engines.native.base.caches import USUAL_CACHES
from oarlock.engines.native.base.host import BASELINES, instruction_set
from oarlock.engines.native.base.target import Budgets, Caches, Capability, InstructionSet, Target
from oarlock.errors import InputError

_TRIPLES = {
    "linux": "{}-unknown-linux-gnu",
    "android": "{}-unknown-linux-android24",
    "macos": "{}-apple-macosx11.0.0",
    "windows": "{}-w64-windows-gnu",  # Microsoft's linker takes these objects too.
}
_PROCESSORS = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
PLATFORMS = [f"{processor}-{system}" for processor in ("x86_64", "aarch64") for system in _TRIPLES]
_AVX512_CACHES = Caches(48 << 10, 1 << 20)


class Feature(IntFlag):
    """What a library looks for in the processor when it is opened."""

    NONE = 0
    AVX2 = auto()  # with the rest of x86-64-v3
    AVX512 = auto()
    VNNI = auto()
    AMD_BFLOAT16 = auto()  # Intel's cores multiply it no faster than float32.
    DOT = auto()
    ARM_BFLOAT16 = auto()


class Platform(NamedTuple):
    processor: str
    system: str

    @staticmethod
    def named(name: str) -> Platform:
        processor, _, system = name.strip().lower().replace("x86-64", "x86_64").partition("-")
        if processor not in _PROCESSORS or system not in _TRIPLES:
            raise InputError(f"unknown target {name!r}; choose one of {', '.join(PLATFORMS)}")
        return Platform(_PROCESSORS[processor], system)

    @staticmethod
    def here() -> Platform:
        system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
        processor = platform.machine().lower()
        return Platform(_PROCESSORS.get(processor, processor), system)

    def __str__(self) -> str:
        return f"{self.processor}-{self.system}"

    @property
    def triple(self) -> str:
        return _TRIPLES[self.system].format(self.processor)

    @property
    def is_x86(self) -> bool:
        return self.processor == "x86_64"

    @property
    def baseline(self) -> InstructionSet:
        """What every such processor runs. The code around the kernels keeps to it."""
        if self.is_x86:  # XGETBV only runs once CPUID has allowed it.
            return instruction_set(self.triple, "x86-64", {"xsave": True})
        return instruction_set(self.triple, "generic", {"neon": True})


class Variant(NamedTuple):
    """One set of kernels, plans and packed weights."""

    name: str
    needs: Feature
    target: Target


def variants_for(where: Platform, precision: str, is_quantized: bool) -> list[Variant]:
    """The fastest comes first."""
    has_integers, has_bfloat16 = precision == "int8" or is_quantized, precision == "bfloat16"
    if where.is_x86:
        return _x86_variants(where, has_integers, has_bfloat16)
    return _arm_variants(where, has_integers, has_bfloat16)


def _x86_variants(where: Platform, has_integers: bool, has_bfloat16: bool) -> list[Variant]:
    def isa(level: str, *more: str) -> InstructionSet:
        return instruction_set(where.triple, level, dict.fromkeys((*BASELINES[level], *more), True))

    vnni = ("avx512vnni",) * has_integers
    name = "avx512-vnni" if has_integers else "avx512"
    needs = Feature.AVX2 | Feature.AVX512 | (Feature.VNNI if has_integers else Feature.NONE)
    variants = [
        _variant(name, needs, isa("x86-64-v4", *vnni), _AVX512_CACHES),
        _variant("avx2", Feature.AVX2, isa("x86-64-v3"), USUAL_CACHES),
    ]
    if has_bfloat16:
        rounding = isa("x86-64-v4", *vnni, "avx512bf16")
        both = rounding._replace(capabilities=(*rounding.capabilities, Capability.AVX512_BFLOAT16))
        needs |= Feature.AMD_BFLOAT16
        variants.insert(0, _variant("avx512-bf16", needs, both, _AVX512_CACHES))
    return variants


def _arm_variants(where: Platform, has_integers: bool, has_bfloat16: bool) -> list[Variant]:
    def variant(name: str, needs: Feature, *features: str) -> Variant:
        present = dict.fromkeys(("neon", *features), True)
        return _variant(
            name, needs, instruction_set(where.triple, "generic", present), USUAL_CACHES
        )

    if where.system == "macos":  # Apple's cores all have dot products, and no fast bfloat16.
        return [variant("arm-dot", Feature.NONE, "dotprod")]
    variants = [variant("neon", Feature.NONE)]
    if has_integers:
        variants.insert(0, variant("arm-dot", Feature.DOT, "dotprod"))
    if has_bfloat16 and where.system != "windows":
        needs = Feature.DOT | Feature.ARM_BFLOAT16
        variants.insert(0, variant("arm-bf16", needs, "dotprod", "bf16"))
    return variants


def _variant(name: str, needs: Feature, isa: InstructionSet, caches: Caches) -> Variant:
    return Variant(name, needs, Target(isa, caches, Budgets.for_caches(caches), is_here=False))
