"""A Hugging Face repository as a folder, whose files are downloaded only when they are opened."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from oarlock.errors import InputError, ModelError, UnsupportedError
from oarlock.formats.files import DiskFolder, File, Folder, is_hidden, open_file, stays_inside

# The hub's own refs hold slashes. In any other revision a slash is written %2F.
_ADDRESS = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@(refs/[^/]+/[^/]+|[^/]+))?(?:/(.*))?")
# A search for a model looks into no other files. Checkpoints and images can dwarf it.
_SEARCHED_SUFFIXES = ("", ".json", ".pdmodel", ".pdiparams", ".nb", ".model", ".params", ".onnx")


def open_address(address: str) -> tuple[Folder, str]:
    """For `hf://owner/name[@revision][/path]`: a folder, and the file or prefix named in it.

    The name is empty if the address is that of the folder.
    """
    match = _ADDRESS.fullmatch(address)
    if match is None or (match[3] and not stays_inside(match[3])):
        raise InputError(f"expected hf://owner/name[@revision][/path], but got {address!r}")
    huggingface_hub = hub_client(f"downloading {address}")
    repository = _Repository(huggingface_hub, match[1], match[2] and unquote(match[2]))
    path = PurePosixPath(match[3] or "")
    try:
        names = huggingface_hub.list_repo_files(match[1], revision=repository.revision)
    except Exception as error:  # the library raises its HTTP client's errors as well as its own
        if (cached := repository.cached_folder()) is None:
            raise ModelError(f"cannot download {address}: {error}") from error
        if (cached / path).is_dir():
            return DiskFolder(cached / path), ""
        return DiskFolder(cached / path.parent), path.name
    top = _HubFolder(repository, address[: match.end(2 if match[2] else 1)], "", names)
    if (named := top.below(path)).exists:
        return named, ""
    return top.below(path.parent), path.name


def hub_client(purpose: str) -> Any:
    try:
        import huggingface_hub.constants
    except ImportError:
        raise UnsupportedError(
            f"{purpose} needs huggingface_hub: pip install huggingface_hub"
        ) from None
    return huggingface_hub


class _Repository:
    def __init__(self, client: Any, name: str, revision: str | None) -> None:
        self._client, self._name, self.revision = client, name, revision

    def fetch(self, name: str) -> Path:
        path = Path(self._client.hf_hub_download(self._name, name, revision=self.revision))
        # The cache names a folder after the commit. A branch might move before the next file.
        self.revision = path.parents[name.count("/")].name
        return path

    def cached_folder(self) -> Path | None:
        """What earlier downloads left, for when the hub cannot be asked."""
        try:
            folder = self._client.snapshot_download(
                self._name, revision=self.revision, local_files_only=True, allow_patterns=[]
            )
        except (OSError, ValueError):
            return None
        return Path(folder)


class _HubFolder(Folder):
    def __init__(self, repository: _Repository, label: str, prefix: str, names: list[str]) -> None:
        self.label = label
        self.exists = bool(names)
        self._repository, self._prefix = repository, prefix
        self._names = set(filter(stays_inside, names))  # of every file below, relative to here

    def below(self, path: PurePosixPath) -> _HubFolder:
        if not path.parts:
            return self
        start = f"{path}/"
        names = [name.removeprefix(start) for name in self._names if name.startswith(start)]
        return _HubFolder(self._repository, f"{self.label}/{path}", self._prefix + start, names)

    def files(self) -> list[str]:
        own = (name for name in self._names if "/" not in name and not is_hidden(name))
        return sorted(name for name in own if PurePosixPath(name).suffix in _SEARCHED_SUFFIXES)

    def folders(self) -> list[Folder]:
        children = {name.partition("/")[0] for name in self._names if "/" in name}
        return [self.below(PurePosixPath(name)) for name in sorted(children) if not is_hidden(name)]

    def has(self, name: str) -> bool:
        return name in self._names

    def open(self, name: str) -> File:
        label = f"{self.label}/{name}"
        try:
            path = self._repository.fetch(self._prefix + name)
        except Exception as error:
            raise ModelError(f"cannot download {label}: {error}") from error
        return replace(open_file(path), label=label)
