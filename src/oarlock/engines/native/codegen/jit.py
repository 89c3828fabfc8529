"""Compiles each distinct function once, for this processor."""

from __future__ import annotations

import ctypes
import hashlib
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from oarlock import cache as disk
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.codegen import linker
from oarlock.engines.native.codegen.code import Code

_ENGINE = Path(__file__).parents[1]


class Request(NamedTuple):
    """A function to compile. `write` emits its IR, and is not called if the code is cached."""

    generator: Callable[..., None]
    signature: Hashable
    write: Callable[[Request, InstructionSet], Code]


compiled: dict[tuple[Request, InstructionSet], linker.MachineCode] = {}


def request(generator: Callable[[Code], None]) -> Request:
    """For a function that is no kernel, and declares its own parameters."""
    return Request(generator, None, _write_function)


def _write_function(request: Request, isa: InstructionSet) -> Code:
    request.generator(code := Code(isa))
    return code


def compile_all(
    requests: Sequence[Request], isa: InstructionSet, threads: int
) -> list[linker.MachineCode]:
    """Takes functions from the kernel cache, and compiles the rest on that many threads."""
    if any((each, isa) not in compiled for each in requests):
        with linker.lock:
            names = {each: _name(each, isa) for each in requests if (each, isa) not in compiled}
            # The digest would miss a change to a generator from elsewhere.
            cached = {each for each in names if each.generator.__module__.startswith("oarlock.")}
            objects = {x: bytes(found) for x in cached if (found := disk.read("kernel", names[x]))}
            missing = [each for each in names if each not in objects]
            texts = (each.write(each, isa).module(names[each]) for each in missing)
            objects.update(zip(missing, _compile_all(texts, isa, min(threads, len(missing)))))
            for each in cached.intersection(missing):
                disk.write("kernel", names[each], [objects[each]])
            for each, name in names.items():
                compiled[each, isa] = linker.MachineCode(name, objects[each])
    return [compiled[each, isa] for each in requests]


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


@cache
def _idle_machines(triple: str, cpu: str, features: str) -> list[Any]:
    """A pool of LLVM target machines, each of which serves one thread at a time."""
    return []


def compile_module(text: str, isa: InstructionSet) -> bytes:
    idle = _idle_machines(isa.triple, isa.cpu, isa.features)
    try:
        machine = idle.pop()
    except IndexError:
        machine = linker.new_machine(isa.triple, isa.cpu, isa.features)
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
