"""Packages that only some models need."""

from __future__ import annotations

import importlib
from typing import Any

from oarlock.errors import UnsupportedError


def require(package: str, purpose: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        raise UnsupportedError(f"{purpose} needs {package}: pip install 'oarlock[ocr]'") from None
