"""Generates code for processors that the host is not, without running it."""

import llvmlite.binding as llvm

from oarlock.engines.native import engine
from oarlock.engines.native.base.host import current_target, instruction_set
from oarlock.engines.native.codegen import jit, linker
from oarlock.engines.native.runtime.replay_code import replay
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
    target, assembly = current_target()._replace(isa=isa, is_here=False), {}
    compile_here, link_here, here = jit.compile_all, linker.link, current_target().isa

    def compile_all(requests, isa, threads):
        for request in requests:
            if (key := (request.generator.__name__, request.signature)) not in assembly:
                module = llvm.parse_assembly(request.write(request, isa).module(key[0]))
                module.triple, module.data_layout = triple, str(machine.target_data)
                module.verify()
                assembly[key] = machine.emit_assembly(module)
        # Planning runs the replay. The host's stands for every function, and no other is called.
        return compile_here([jit.request(replay)], here, 1) * len(requests)

    monkeypatch.setattr(engine, "current_target", lambda: target)
    monkeypatch.setattr(jit, "compile_all", compile_all)
    monkeypatch.setattr(linker, "link", lambda functions, isa: link_here(functions, here))
    monkeypatch.setattr(Walker, "walk", lambda *arguments: None)
    return assembly
