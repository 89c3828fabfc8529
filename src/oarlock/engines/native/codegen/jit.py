"""Compile each distinct function once, and keep it for the life of the process."""

from __future__ import annotations

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.codegen import cache as disk
from oarlock.engines.native.codegen.code import Code

Writer = Callable[[InstructionSet, Any], Code]

_ENGINE = Path(__file__).parents[1]
_lock = threading.Lock()
loaded: dict[Hashable, int] = {}  # the address of every function in this process

if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM in the middle of a job.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def load(
    generator: Callable[..., None], isa: InstructionSet, signature: Hashable, write: Writer
) -> int:
    """The address of what `write` makes of a generator, which is not called if that is cached."""
    identity = generator, isa, signature
    if (address := loaded.get(identity)) is None:
        with _lock:
            if (address := loaded.get(identity)) is None:
                address = loaded[identity] = _load(generator, isa, signature, write)
    return address


def _load(
    generator: Callable[..., None], isa: InstructionSet, signature: Hashable, write: Writer
) -> int:
    origin = _generator_digest(), generator.__module__, generator.__name__, isa, signature
    name = f"{generator.__name__.strip('_')}_{hashlib.sha256(repr(origin).encode()).hexdigest()}"
    # The digest would miss a change to a generator from elsewhere.
    is_cached = generator.__module__.startswith("oarlock.")
    machine_code = disk.read(name) if is_cached else None
    if machine_code is None:
        code = write(isa, signature)
        machine_code = compile_module(code.module(name, code.parameters), isa)
        if is_cached:
            disk.write(name, machine_code)
    linker = _linker(isa.triple, isa.cpu, isa.features)
    linker.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    linker.finalize_object()
    return int(linker.get_function_address(name))


@cache
def _generator_digest() -> str:
    """Any change to the generators, or to LLVM, makes every cached kernel stale."""
    digest = hashlib.sha256(llvmlite.__version__.encode())
    for path in sorted(_ENGINE.glob("*/**/*.py*")):
        if path.parent.name != "__pycache__":
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _new_machine(triple: str, cpu: str, features: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=2, reloc="pic", codemodel="small", jit=True
    )


_machine = cache(_new_machine)


def compile_module(text: str, isa: InstructionSet) -> bytes:
    machine = _machine(isa.triple, isa.cpu, isa.features)
    # The generators write the loops that they want, so only the back end runs.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = isa.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        return bytes(machine.emit_object(module))


@cache
def _linker(triple: str, cpu: str, features: str) -> Any:
    # The small code model needs an object's code within 2 GB of its constants. LLVM's own memory
    # manager maps them apart, and aborts if a large array lies between; llvmlite's does not.
    machine = _new_machine(triple, cpu, features)
    if sys.platform == "win32":  # A function with a large frame calls this to grow the stack.
        probe = ctypes.cast(ctypes.windll.ntdll["__chkstk"], ctypes.c_void_p)
        llvm.add_symbol("___chkstk_ms", probe.value)
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    # Another thread may still be inside a kernel when the interpreter exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))
    return linker
