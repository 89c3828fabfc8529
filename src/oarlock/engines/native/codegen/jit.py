"""Compile each distinct function once, and keep it for the life of the process."""

from __future__ import annotations

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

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


class Request(NamedTuple):
    """A function to load. `write` emits its IR, and is not called if the code is cached."""

    generator: Callable[..., None]
    signature: Hashable
    write: Writer


def load(
    generator: Callable[..., None], isa: InstructionSet, signature: Hashable, write: Writer
) -> int:
    """The function's address."""
    identity = generator, isa, signature
    if identity not in loaded:
        load_all([Request(generator, signature, write)], isa, threads=1)
    return loaded[identity]


def load_all(requests: Iterable[Request], isa: InstructionSet, threads: int) -> None:
    """Load functions from the disk cache, and compile the rest on that many threads."""
    wanted = {(x.generator, isa, x.signature): x for x in requests}
    if all(identity in loaded for identity in wanted):
        return
    with _lock:
        names = {key: _name(x, isa) for key, x in wanted.items() if key not in loaded}
        # The digest would miss a change to a generator from elsewhere.
        cached = {key for key in names if wanted[key].generator.__module__.startswith("oarlock.")}
        objects = {key: found for key in cached if (found := disk.read(names[key]))}
        missing = [key for key in names if key not in objects]
        codes = ((wanted[key].write(isa, wanted[key].signature), names[key]) for key in missing)
        texts = (code.module(name, code.parameters) for code, name in codes)
        objects.update(zip(missing, _compile_all(texts, isa, min(threads, len(missing)))))
        for key in cached.intersection(missing):
            disk.write(names[key], objects[key])
        linker = _linker(isa.triple, isa.cpu, isa.features)
        for key, name in names.items():
            linker.add_object_file(llvm.ObjectFileRef.from_data(objects[key]))
            linker.finalize_object()
            loaded[key] = int(linker.get_function_address(name))


def _name(request: Request, isa: InstructionSet) -> str:
    generator = request.generator
    origin = _generator_digest(), generator.__module__, generator.__name__, isa, request.signature
    return f"{generator.__name__.strip('_')}_{hashlib.sha256(repr(origin).encode()).hexdigest()}"


def _compile_all(texts: Iterable[str], isa: InstructionSet, threads: int) -> list[bytes]:
    # A pool takes no work once the main thread has ended, though other threads may go on.
    if threads <= 1 or not threading.main_thread().is_alive():
        return [compile_module(text, isa) for text in texts]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:  # They start while the rest are still being written.
        return list(pool.map(compile_module, texts, repeat(isa)))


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


@cache
def _idle_machines(triple: str, cpu: str, features: str) -> list[Any]:
    """A pool of LLVM target machines, each of which serves one thread at a time."""
    return []


def compile_module(text: str, isa: InstructionSet) -> bytes:
    idle = _idle_machines(isa.triple, isa.cpu, isa.features)
    try:
        machine = idle.pop()
    except IndexError:
        machine = _new_machine(isa.triple, isa.cpu, isa.features)
    # The generators write the loops that they want, so only the back end runs.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = isa.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        machine_code = _emit(machine, module)
    idle.append(machine)
    return machine_code


def _emit(machine: Any, module: Any) -> bytes:
    """As `machine.emit_object`, without llvmlite's lock. Separate LLVM contexts need none."""
    library = llvm.ffi.lib
    unlocked = getattr(library.LLVMPY_TargetMachineEmitToMemory, "_cfn", None)
    if unlocked is None:  # A later llvmlite may keep it elsewhere.
        return bytes(machine.emit_object(module))
    with llvm.ffi.OutputString() as complaint:
        if not (buffer := unlocked(machine, module, 1, complaint)):
            raise RuntimeError(str(complaint))
    try:
        start, size = library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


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
