"""Packages that only some models need."""

from __future__ import annotations

import importlib
from functools import cache
from typing import Any

from oarlock.errors import UnsupportedError


def require(package: str, purpose: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        raise UnsupportedError(f"{purpose} needs {package}: pip install {package}") from None


@cache
def find_opencv() -> Any:
    try:
        return importlib.import_module("cv2")
    except ImportError:
        return None


def require_opencv(purpose: str) -> Any:
    if (cv2 := find_opencv()) is None:
        raise UnsupportedError(f"{purpose} needs OpenCV: pip install opencv-python-headless")
    return cv2
