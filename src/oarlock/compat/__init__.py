"""Stand-ins for `paddle`, `paddlelite` and `paddle2onnx`, so that programs run unchanged."""

import os
import sys

from oarlock.compat import importer
from oarlock.errors import UnsupportedError

__all__ = ["install"]

# Holds a small module for each stand-in, which a child process finds through PYTHONPATH.
_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def install() -> None:
    """Make Paddle's imports give the stand-ins, in this process and those that it starts."""
    for name in importer.PACKAGES:
        if sys.modules.get(name) and not importer.is_stand_in(sys.modules[name]):
            raise UnsupportedError(
                f"the real {name} is already imported: call oarlock.compat.install() before that"
            )
    importer.activate()
    if _PATH not in sys.path:  # multiprocessing hands sys.path to its children
        sys.path.insert(0, _PATH)
    _put_first("PYTHONPATH", _PATH, "")
    _put_first("PATH", os.path.join(_PATH, "bin"), os.defpath)
    os.environ["OARLOCK_PYTHON"] = sys.executable


def _put_first(variable: str, folder: str, default: str) -> None:
    current = os.environ.get(variable, default)
    others = [entry for entry in current.split(os.pathsep) if entry != folder] if current else []
    os.environ[variable] = os.pathsep.join([folder, *others])
