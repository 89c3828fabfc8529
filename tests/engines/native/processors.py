"""Generates code for processors that the host is not, without running it."""

import llvmlite.binding as llvm

from oarlock.engines.native import engine
from oarlock.engines.native.base.host import current_target, instruction_set
from oarlock.engines.native.codegen import jit
from oarlock.engines.native.codegen.kernel import KernelCall
from oarlock.engines.native.kernels import taps
from oarlock.engines.native.kernels.gemm import choice
from oarlock.engines.native.runtime.walk import Walker

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
AVX2 = "avx avx2 fma"
AVX512 = f"{AVX2} avx512f avx512vl avx512bw avx512dq"
PROCESSORS = {
    "sapphirerapids": (X86, f"{AVX512} avx512vnni avx512bf16 amx-tile amx-int8 amx-bf16"),
    "znver4": (X86, f"{AVX512} avx512vnni avx512bf16"),
    "skylake-avx512": (X86, AVX512),
    "alderlake": (X86, f"{AVX2} avxvnni"),
    "znver3": (X86, AVX2),
    "nehalem": (X86, "sse4.2"),
    "neoverse-v1": (ARM, "neon dotprod bf16"),
    "cortex-a72": (ARM, "neon"),
}


def cross_compile(monkeypatch, cpu):
    """From here on a run only plans. Returns a dict that fills with its kernels' assembly."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, features = PROCESSORS[cpu]
    isa = instruction_set(triple, cpu, dict.fromkeys(features.split(), True))
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, isa.features, opt=2)
    target, assembly = current_target()._replace(isa=isa), {}

    def load(generator, isa, signature, write):
        if (key := (generator.__name__, signature)) not in assembly:
            code = write(isa, signature)
            module = llvm.parse_assembly(code.module(generator.__name__, code.parameters))
            module.triple, module.data_layout = triple, str(machine.target_data)
            module.verify()
            assembly[key] = machine.emit_assembly(module)
        return 0

    def is_usable(dot, target):
        return dot.capability is None or isa.has(dot.capability)

    monkeypatch.setattr(engine, "current_target", lambda: target)
    monkeypatch.setattr(jit, "load", load)
    monkeypatch.setattr(choice, "is_usable", is_usable)
    monkeypatch.setattr(taps, "is_usable", is_usable)
    monkeypatch.setattr(Walker, "walk", lambda *arguments: None)
    monkeypatch.setattr(KernelCall, "run_now", lambda *arguments: None)
    return assembly
