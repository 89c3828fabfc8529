"""Loads object code into this process, once, and keeps it for the life of the process."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from oarlock.engines.native.base.target import InstructionSet

lock = threading.Lock()  # held while LLVM works
loaded: dict[str, int] = {}  # the address of every function in this process, by name

if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM in the middle of a job.
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


class MachineCode(NamedTuple):
    """One compiled function. Its name identifies the code."""

    name: str
    object_file: bytes


def link(functions: Sequence[MachineCode], isa: InstructionSet) -> list[int]:
    """The functions' addresses."""
    if any(function.name not in loaded for function in functions):
        with lock:
            linker = _linker(isa.triple, isa.cpu, isa.features)
            for name, object_file in functions:
                if name not in loaded:
                    linker.add_object_file(llvm.ObjectFileRef.from_data(object_file))
                    linker.finalize_object()
                    loaded[name] = int(linker.get_function_address(name))
    return [loaded[function.name] for function in functions]


def new_machine(triple: str, cpu: str, features: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=2, reloc="pic", codemodel="small", jit=True
    )


@cache
def _linker(triple: str, cpu: str, features: str) -> Any:
    # The small code model needs an object's code within 2 GB of its constants. LLVM's own memory
    # manager maps them apart, and aborts if a large array lies between; llvmlite's does not.
    machine = new_machine(triple, cpu, features)
    if sys.platform == "win32":  # A function with a large frame calls this to grow the stack.
        probe = ctypes.cast(ctypes.windll.ntdll["__chkstk"], ctypes.c_void_p)
        llvm.add_symbol("___chkstk_ms", probe.value)
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    # Another thread may still be inside a kernel when the interpreter exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))
    return linker
