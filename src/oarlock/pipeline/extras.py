"""Packages that only some models need."""

from __future__ import annotations

import importlib
from typing import Any

from oarlock.errors import UnsupportedError


def require(module: str, purpose: str, package: str | None = None) -> Any:
    """`package` is what pip installs it from, if that has another name."""
    try:
        return importlib.import_module(module)
    except ImportError:
        name = package or module.replace("_", "-")
        raise UnsupportedError(f"{purpose} needs {name}: pip install {name}") from None


def require_opencv(purpose: str) -> Any:
    return require("cv2", purpose, "opencv-python-headless")
