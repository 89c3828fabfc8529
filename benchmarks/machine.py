"""What a report says about where it was measured."""

import os
import platform
import re
from pathlib import Path
from typing import Any

from .environments import ROOT, Environments, Failure
from .process import run_command

PEER_PACKAGES = {
    "Paddle 3": ("paddle33", "paddlepaddle"),
    "Paddle 2": ("paddle26", "paddlepaddle"),
    "paddle2onnx": ("paddle26", "paddle2onnx"),
    "ONNX Runtime": ("peers", "onnxruntime"),
    "OpenVINO": ("peers", "openvino"),
    "transformers": ("torch", "transformers"),
    "NNCF": ("quantizers", "nncf"),
}
X86_UNITS = ["avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_bf16", "amx_int8"]
ARM_UNITS = ["asimd", "asimddp", "i8mm", "bf16"]


def describe_machine(environments: Environments) -> dict[str, Any]:
    path = Path("/proc/cpuinfo")
    cpuinfo = path.read_text() if path.exists() else ""
    return {
        "processor": _processor(cpuinfo),
        "vector units": [unit for unit in X86_UNITS + ARM_UNITS if unit in cpuinfo.split()],
        "cores": cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "revision": _revision(),
        "variables": {
            name: value
            for name, value in os.environ.items()
            if name.startswith("OARLOCK_") and not name.endswith("_DIR")
        },
        "peers": {peer: environments.version(*where) for peer, where in PEER_PACKAGES.items()},
    }


def heading(machine: dict[str, Any]) -> str:
    variables = {"OARLOCK_TWINS": "(not set)"} | machine["variables"]
    return (
        f"{machine['processor']}, {machine['cores']} cores, {' '.join(machine['vector units'])}. "
        f"Oarlock at {machine['revision']}, with "
        f"{', '.join(f'{name}={value}' for name, value in variables.items())}."
    )


def cores() -> int:
    return len(os.sched_getaffinity(0))


def _processor(cpuinfo: str) -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo, re.MULTILINE))
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    # A virtual machine's name alone often does not tell the generation.
    return (
        f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    )


def _revision() -> str:
    try:
        return run_command("git", "-C", ROOT, "describe", "--always", "--dirty").strip()
    except (Failure, FileNotFoundError):
        return "an unknown revision"
