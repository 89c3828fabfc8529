"""Compiles a library's functions and data into one object file."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import llvmlite.binding as llvm

from oarlock.engines.native.base.blob import Blob
from oarlock.engines.native.base.memory import ALIGNMENT
from oarlock.engines.native.codegen import linker
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.library.platforms import Platform
from oarlock.engines.native.library.processor import CPUID_FUNCTION
from oarlock.engines.native.library.structures import DATA, KERNELS

# LLVM would take seconds to parse the weights. So it reserves their room, which starts with this.
_MARK = hashlib.sha256(b"where the data goes").digest()


def write_object(
    path: Path,
    where: Platform,
    functions: Mapping[str, Code],
    public: Collection[str],
    kernels: Sequence[str],
    data: Blob,
) -> None:
    mark = ", ".join(f"i8 {byte}" for byte in _MARK)
    marked, rest = f"[{len(_MARK)} x i8]", f"[{data.nbytes} x i8]"
    contents = f"<{{{marked}, {rest}}}> <{{{marked} [{mark}], {rest} zeroinitializer}}>"
    pointers = ", ".join([*(f"ptr @{name}" for name in kernels), "ptr null"])
    declarations = {
        name: line for code in functions.values() for name, line in code.declarations.items()
    }
    lines = [
        f"@{DATA} = internal constant {contents}, align {ALIGNMENT}",
        f"@{KERNELS} = internal constant [{len(kernels) + 1} x ptr] [{pointers}], align 8",
        *(line for name, line in declarations.items() if name not in functions),
        *(
            code.function(name, "" if name in public else "internal", _attributes(code, where))
            for name, code in functions.items()
        ),
        CPUID_FUNCTION * where.is_x86,
    ]
    emitted = _compile("\n".join(lines), where)
    start = emitted.index(_MARK)
    with path.open("wb") as file, memoryview(emitted) as view:
        file.writelines([view[:start], *data.parts, view[start + data.nbytes :]])


def _attributes(code: Code, where: Platform) -> str:
    attributes = {"target-cpu": code.isa.cpu, "target-features": code.isa.features}
    if where.system == "windows":  # MinGW's own name for it is unknown to Microsoft's linker.
        attributes["probe-stack"] = "__chkstk"
    if where.system == "macos" and not where.is_x86:
        attributes["frame-pointer"] = "non-leaf"  # Its ABI asks for that.
    return " ".join(f'"{name}"="{value}"' for name, value in attributes.items())


def _compile(text: str, where: Platform) -> bytes:
    with linker.lock:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        isa = where.baseline
        machine = llvm.Target.from_triple(isa.triple).create_target_machine(
            isa.cpu, isa.features, opt=2, reloc="pic", codemodel="small"
        )
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = isa.triple, str(machine.target_data)
            module.verify()
            return bytes(machine.emit_object(module))
