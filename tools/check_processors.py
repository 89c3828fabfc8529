"""Run the property tests of the native engine under emulation, as other processors.

    python tools/check_processors.py [nehalem] [aarch64] [--seeds 0:20]

It needs Debian or Ubuntu on x86-64, with the package qemu-user. For AArch64 it unpacks the
distribution's arm64 Python and the matching wheels under --folder; nothing is installed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The emulator's name for each processor, and the vector shape that Oarlock should pick on it.
# AVX2 is left to OARLOCK_VECTORS: QEMU 7.2 faults on the lanes that a masked load leaves out.
PROCESSORS = {
    "nehalem": ("Nehalem", "sse"),
    "aarch64": ("cortex-a72", "neon"),
}
WHEELS = ["numpy", "llvmlite", "platformdirs", "protobuf", "flatbuffers", "pytest"]
CHECK_TARGET = """
import sys
from oarlock.engines.native.codegen.target import VECTOR_SHAPES, current_target
target = current_target()
print(f"{target.triple}, {target.cpu}: {target.registers} registers of {target.lanes} floats")
sys.exit((target.lanes, target.registers) != VECTOR_SHAPES[sys.argv[1]])
"""


def unpack_arm_python(root: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("lists", "archives"):
            Path(scratch, folder, "partial").mkdir(parents=True)
        Path(scratch, "status").touch()
        settings = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "Dir::State::Lists": f"{scratch}/lists",
            "Dir::State::status": f"{scratch}/status",
            "Dir::Cache": scratch,
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        subprocess.run([*apt, "update"], check=True)
        download = [*apt, "install", "--download-only", "--no-install-recommends"]
        subprocess.run([*download, "python3", "libstdc++6"], check=True)
        root.mkdir(parents=True, exist_ok=True)
        for package in Path(scratch, "archives").glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, root], check=True)
    version = (root / "usr/bin/python3").resolve().name.removeprefix("python")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    pip += [f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 27, 28)]
    target = root / "wheels"
    subprocess.run([*pip, "--python-version", version, "--target", target, *WHEELS], check=True)


def check(name: str, folder: Path, seeds: str) -> bool:
    cpu, shape = PROCESSORS[name]
    python: list[str | Path] = ["qemu-x86_64", "-cpu", cpu, sys.executable]
    paths = [ROOT / "src"]
    if name == "aarch64":
        if not (folder / "wheels").exists():
            unpack_arm_python(folder)
        python = ["qemu-aarch64", "-cpu", cpu, "-L", folder, folder / "usr/bin/python3"]
        paths.append(folder / "wheels")
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PROPERTY_SEEDS": seeds}
    env.pop("OPENBLAS_CORETYPE", None)  # It would name the real processor.
    tests = ["-m", "pytest", "-q", "tests/properties/test_random_graphs.py", "-k", "not onnx"]
    return all(
        subprocess.run([*python, *arguments], cwd=ROOT, env=env).returncode == 0
        for arguments in (["-c", CHECK_TARGET, shape], tests)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("processors", nargs="*", help=f"of {', '.join(PROCESSORS)} (default: all)")
    parser.add_argument("--seeds", default="0:20")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "aarch64")
    args = parser.parse_args()
    if unknown := set(args.processors) - set(PROCESSORS):
        parser.error(f"unknown processor {min(unknown)}")
    names = args.processors or PROCESSORS
    if failed := [name for name in names if not check(name, args.folder.resolve(), args.seeds)]:
        sys.exit(f"failed as {', '.join(failed)}")


if __name__ == "__main__":
    main()
