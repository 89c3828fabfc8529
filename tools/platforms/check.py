"""Run the tests under emulation, as other processors and as Windows.

    python tools/platforms/check.py [nehalem] [aarch64] [armv9] [windows] [--pytest ARGUMENT...]

It needs uv, and Debian or Ubuntu on x86-64. The processors run the native engine's property tests,
with the package qemu-user. Windows runs the whole suite, with wine, wine64 and micromamba.
Their Pythons and wheels are unpacked under --folder; nothing is installed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The emulator's name for each processor, then the vector shape and the instructions to expect.
# AVX2 is left to OARLOCK_VECTORS: QEMU 7.2 faults on the lanes that a masked load leaves out.
PROCESSORS = {
    "nehalem": ("Nehalem", "sse pmaddwd"),
    "aarch64": ("cortex-a72", "neon"),
    "armv9": ("max,pauth=off,sve=off", "neon arm-dot round-bf16 arm-bf16"),
}
CHECK_TARGET = """
import sys
from oarlock.engines.native.base.host import current_target
isa = current_target().isa
print(found := " ".join([isa.vectors.name, *(each.value for each in isa.capabilities)]))
sys.exit(found != sys.argv[1])
"""
# Wine 8 cannot load pydantic's core, which later releases of Typer import.
WINE_PINS = ["typer==0.19.2"]
# On earlier Pythons, Dask waits for Windows' coarse clock to stand still, which Wine's never does.
WINE_PYTHON = "3.13"
WINE_START_UP = """
import _winapi, os

del _winapi.CopyFile2  # Wine 8 aborts in it, and shutil does without.


def refuse_link(*arguments, **options):
    # Wine 8 reports success and makes no link. This is Windows' answer to an ordinary user.
    raise OSError(None, "A required privilege is not held by the client", None, 1314)


os.symlink = refuse_link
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
    install_wheels(root / "wheels", "aarch64-manylinux_2_28", version, "pytest")


def install_wheels(target: Path, platform: str, python_version: str, *more: str) -> None:
    """The project's dependencies. Unlike pip, uv reads their markers as that platform would."""
    install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target", target]
    install += [f"--python-platform={platform}", f"--python-version={python_version}"]
    install += ["--only-binary=:all:", "--requirements=pyproject.toml"]
    subprocess.run([*install, *more], cwd=ROOT, check=True)


def check_processor(name: str, folder: Path, seeds: str) -> bool:
    cpu, expected = PROCESSORS[name]
    python: list[str | Path] = ["qemu-x86_64", "-cpu", cpu, sys.executable]
    paths = [ROOT / "src"]
    if name != "nehalem":
        if not (folder / "wheels").exists():
            unpack_arm_python(folder)
        python = ["qemu-aarch64", "-cpu", cpu, "-L", folder, folder / "usr/bin/python3"]
        paths.append(folder / "wheels")
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PROPERTY_SEEDS": seeds}
    env.pop("OPENBLAS_CORETYPE", None)  # It would name the real processor.
    tests = ["-m", "pytest", "-q", "-k", "not onnx and (host or random_graphs)"]
    tests += ["-p", "no:commands"]  # It imports the command line, which is slow under emulation.
    kinds = "random_graphs", "low_precision", "dynamic_int8"
    tests += [f"tests/properties/test_{kind}.py" for kind in kinds]
    return all(
        subprocess.run([*python, *arguments], cwd=ROOT, env=env).returncode == 0
        for arguments in (["-c", CHECK_TARGET, expected], tests)
    )


def set_up_windows(folder: Path) -> dict[str, str]:
    """Makes what `folder` still lacks, and gives the environment to start Wine in."""
    if missing := [tool for tool in ("wine", "winecfg", "micromamba") if not shutil.which(tool)]:
        sys.exit(f"the Windows check needs {' and '.join(missing)} on the PATH")
    python = folder / "python"
    env = os.environ | {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        # No prompts to fetch Mono or Gecko, or to debug a crash; and Microsoft's own C runtime.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b",
        "WINEPATH": windows_path(python / "Library/bin"),
        "PYTHONPATH": windows_path(ROOT / "src"),
        "LC_ALL": "C.UTF-8",  # Wine spells file names in the host's locale.
    }
    if not (python / "python.exe").exists():
        create = ["micromamba", "create", "--quiet", "--yes", "--channel=conda-forge"]
        create += ["--platform=win-64", "--prefix", str(python), f"python={WINE_PYTHON}"]
        subprocess.run(create, check=True)
    # It crashes under Wine, and the platform module does without it.
    (python / "DLLs/_wmi.pyd").unlink(missing_ok=True)
    (python / "Lib/sitecustomize.py").write_text(WINE_START_UP)
    packages = python / "Lib/site-packages"
    install_wheels(packages, "x86_64-pc-windows-msvc", WINE_PYTHON, "--extra=test", *WINE_PINS)
    if not (folder / "wine").exists():
        subprocess.run(["winecfg", "-v", "win10"], env=env, check=True)
    return env


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def check_windows(folder: Path, arguments: list[str]) -> bool:
    env = set_up_windows(folder)
    tests = ["wine", folder / "python/python.exe", "-m", "pytest", "-q", "-rfEs", *arguments]
    # Under Wine, Python starts only if its standard streams are pipes or a terminal.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(tests, cwd=ROOT, env=env, **pipes) as wine:
        while output := wine.stdout.read1():
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    return wine.returncode == 0


def main() -> None:
    platforms = [*PROCESSORS, "windows"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("platforms", nargs="*", help=f"of {', '.join(platforms)} (default: all)")
    parser.add_argument("--seeds", default="0:20", help="of the processors' property tests")
    parser.add_argument("--folder", type=Path, default=ROOT / "build")
    parser.add_argument(
        "--pytest", nargs=argparse.REMAINDER, default=[], help="arguments for pytest on Windows"
    )
    args = parser.parse_args()
    if unknown := set(args.platforms) - set(platforms):
        parser.error(f"unknown platform {min(unknown)}")

    def passes(name: str) -> bool:
        if name == "windows":
            return check_windows(args.folder.resolve() / name, args.pytest)
        return check_processor(name, args.folder.resolve() / "aarch64", args.seeds)

    if failed := [name for name in args.platforms or platforms if not passes(name)]:
        sys.exit(f"failed as {', '.join(failed)}")


if __name__ == "__main__":
    main()
