"""The processor that code is generated for."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from oarlock.errors import InputError


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    lanes: int  # float32 elements in a vector register
    registers: int  # vector registers
    has_masks: bool  # whether a partial load or store costs no more than a whole one

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    def __hash__(self) -> int:
        return self.lanes + self.registers


# (lanes, registers). Any shape is correct on any processor: LLVM splits or widens vectors.
VECTOR_SHAPES = {"avx512": (16, 32), "avx2": (8, 16), "sse": (4, 16), "neon": (4, 32)}


def current_target() -> Target:
    return _target(os.environ.get("OARLOCK_VECTORS", ""))


@cache
def _target(forced: str) -> Target:
    if forced and forced not in VECTOR_SHAPES:
        raise InputError(f"OARLOCK_VECTORS is one of {', '.join(VECTOR_SHAPES)}, not {forced!r}")
    triple = llvm.get_process_triple()
    try:
        features = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot read them on every system; the baseline is always safe.
        features = {}
    if not triple.startswith("x86"):
        best = "neon"
    elif all(features.get(f"avx512{part}") for part in ("f", "vl", "bw", "dq")):
        best = "avx512"
    else:
        best = "avx2" if features.get("avx") else "sse"
    shape = forced or best
    if shape != "avx512":
        features = {name: has and not name.startswith("avx512") for name, has in features.items()}
    flags = ",".join(f"{'+' if has else '-'}{name}" for name, has in sorted(features.items()))
    cpu = llvm.get_host_cpu_name()
    return Target(triple, cpu, flags, *VECTOR_SHAPES[shape], shape == best == "avx512")
