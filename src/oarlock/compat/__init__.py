"""Shims for Paddle, Paddle Lite, Paddle2ONNX and ONNX Runtime, so programs run unchanged."""

import os
import sys

from oarlock.compat import importer
from oarlock.errors import UnsupportedError

__all__ = ["install"]

# Each holds a small module for its shims, which a child process finds through PYTHONPATH.
_HERE = os.path.dirname(os.path.abspath(__file__))
_PATH = os.path.join(_HERE, "path")
_ONNX_RUNTIME_PATH = os.path.join(_HERE, "onnxruntime_path")


def install(onnxruntime: bool = False) -> None:
    """Make Paddle's imports give the shims, in this process and those that it starts.

    With `onnxruntime`, importing that gives a shim too.
    """
    packages = [*importer.PACKAGES, *[importer.ONNX_RUNTIME] * onnxruntime]
    for name in packages:
        if sys.modules.get(name) and not importer.is_shim(sys.modules[name]):
            raise UnsupportedError(
                f"the real {name} is already imported: call oarlock.compat.install() before that"
            )
    importer.activate(packages)
    for folder in [_ONNX_RUNTIME_PATH, _PATH] if onnxruntime else [_PATH]:
        if folder not in sys.path:  # multiprocessing hands sys.path to its children
            sys.path.insert(0, folder)
        _put_first("PYTHONPATH", folder, "")
    _put_first("PATH", os.path.join(_PATH, "bin"), os.defpath)
    os.environ["OARLOCK_PYTHON"] = sys.executable


def _put_first(variable: str, folder: str, default: str) -> None:
    current = os.environ.get(variable, default)
    others = [entry for entry in current.split(os.pathsep) if entry != folder] if current else []
    os.environ[variable] = os.pathsep.join([folder, *others])
