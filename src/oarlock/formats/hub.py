"""Fetch a model from the Hugging Face hub into its cache."""

from __future__ import annotations

import re
from pathlib import Path

from oarlock.errors import InputError, ModelError, UnsupportedError
from oarlock.formats.files import stays_inside

_ADDRESS = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.*))?")
# Repositories often hold checkpoints and pictures too, which can dwarf the model.
_WANTED = (
    "*.pdmodel", "*.pdiparams", "*.json", "*.nb", "*__model__", "*__params__", "*.yml", "*.yaml",
)  # fmt: skip


def download(address: str) -> Path:
    """The local path of `hf://owner/name[@revision][/folder, file or prefix]`."""
    match = _ADDRESS.fullmatch(address)
    if match is None or (match[3] and not stays_inside(match[3])):
        raise InputError(f"expected hf://owner/name[@revision][/path], but got {address!r}")
    repository, revision, inside = match[1], match[2], (match[3] or "").rstrip("/")
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise UnsupportedError(
            "hf:// addresses need huggingface_hub: pip install 'oarlock[hub]'"
        ) from None
    parent = inside[: inside.rfind("/") + 1]
    patterns = [parent + pattern for pattern in _WANTED] + [inside] * bool(inside)
    try:
        folder = snapshot_download(repository, revision=revision, allow_patterns=patterns)
    except Exception as error:  # the library raises its HTTP client's errors as well as its own
        raise ModelError(f"cannot download {address}: {error}") from error
    return Path(folder, inside)
