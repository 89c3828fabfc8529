"""Compile each distinct kernel once, and keep it for the life of the process."""

from __future__ import annotations

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec

import llvmlite
import llvmlite.binding as llvm

from oarlock.engines.native.codegen import cache as disk
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.target import Target

Spec = ParamSpec("Spec")

# Releases the GIL. It serves the kernels that Python calls, which ignore `begin` and `end`.
EntryPoint = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)

_lock = threading.Lock()
loaded: dict[Hashable, int] = {}  # the address of every kernel in this process

if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM in the middle of a job.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Kernel(Generic[Spec]):
    """Decorates a generator. Calling the result gives the address of the code for one spec.

    A spec is hashable, and its repr says everything about it.
    """

    def __init__(self, generate: Callable[Concatenate[Code, Spec], None]) -> None:
        self._generate = generate

    def __call__(self, target: Target, /, *spec: Spec.args, **named: Spec.kwargs) -> int:
        identity = (self, target, spec, *named.items())
        if identity not in loaded:
            with _lock:
                if identity not in loaded:
                    loaded[identity] = self._load(target, spec, named)
        return loaded[identity]

    def _load(self, target: Target, spec: Any, named: Any) -> int:
        function = self._generate
        origin = (_generator_digest(), function.__module__, function.__name__, target, spec, named)
        key = f"{function.__name__.strip('_')}_{hashlib.sha256(repr(origin).encode()).hexdigest()}"
        machine_code = disk.read(key)
        if machine_code is None:
            code = Code(target)
            function(code, *spec, **named)
            machine_code = compile_module(code.module(key), target)
            disk.write(key, machine_code)
        linker = _linker(target)
        linker.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        linker.finalize_object()
        return int(linker.get_function_address(key))


@cache
def _generator_digest() -> str:
    """Any change to the generators, or to LLVM, makes every cached kernel stale."""
    digest = hashlib.sha256(llvmlite.__version__.encode())
    package = Path(__file__).parents[1]
    for path in sorted(package.glob("*/*.py*")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _new_machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


_machine = cache(_new_machine)


def compile_module(text: str, target: Target) -> bytes:
    # The generators write the loops that they want, so only the back end runs.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = target.triple
        module.data_layout = str(_machine(target).target_data)
        module.verify()
        return bytes(_machine(target).emit_object(module))


@cache
def _linker(target: Target) -> Any:
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
    # Another thread may still be inside a kernel when the interpreter exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))
    return linker
