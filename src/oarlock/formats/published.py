"""The models that Paddle publishes on the Hugging Face hub, by name."""

from __future__ import annotations

import difflib
import json
from functools import cache
from pathlib import Path
from typing import Any

from oarlock.errors import ModelError
from oarlock.formats.checkpoint_files import CONFIG, GENERATION_CONFIG, PROCESSOR_FILES, WEIGHTS
from oarlock.formats.files import DiskFolder
from oarlock.formats.hub import hub_client

_OWNER = "PaddlePaddle"
_AS_ONNX = "_onnx"  # ends the name of a model's second repository, where it has one
_CONFIGURATION = "inference.yml"
# The sets of files that make a model, in order of preference.
_FORMS = (
    ("inference.json", "inference.pdiparams"),
    ("inference.pdmodel", "inference.pdiparams"),
    ("inference.onnx",),
)
_WITH_A_CHECKPOINT = (GENERATION_CONFIG, *PROCESSOR_FILES)
VISION_LANGUAGE = "vision-language"


@cache
def published_tasks() -> dict[str, str]:
    """Each name's task."""
    by_task = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {name: task for task, names in by_task.items() for name in names}


@cache
def _by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in published_tasks()}


def published_name(text: str) -> str | None:
    """As Paddle spells it, whatever the letter case of `text`."""
    stem = text.lower().removesuffix(_AS_ONNX)
    name = _by_lower_case().get(stem)
    return name and name + _AS_ONNX * (stem != text.lower())


def is_vision_language(name: str) -> bool:
    return published_tasks().get(name) == VISION_LANGUAGE


def likely_name(text: str) -> str | None:
    matches = difflib.get_close_matches(text.lower(), _by_lower_case(), 1, cutoff=0.8)
    return _by_lower_case()[matches[0]] if matches else None


def open_published(name: str) -> DiskFolder:
    """Its folder in the hub's cache. Only the first use asks the hub."""
    client = hub_client(f"downloading {name}")
    if (folder := _cached_folder(client, name)) is None:
        try:
            folder = _download(client, name)
        except Exception as error:  # the library raises its HTTP client's errors as well as its own
            raise ModelError(_advice(client, name, error)) from error
    return DiskFolder(folder)


def _cached_folder(client: Any, name: str) -> Path | None:
    # The client's own lookup imports its HTTP library, which takes longer than loading a model.
    repository = Path(client.constants.HF_HUB_CACHE, f"models--{_OWNER}--{name}")
    try:
        folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
    except (OSError, ValueError):
        return None
    # Another program may have fetched only the weights.
    is_configured = (folder / _CONFIGURATION).is_file() or _absence_note(folder).exists()
    is_whole = any(all((folder / file).is_file() for file in form) for form in _forms_of(name))
    return folder if is_whole and is_configured else None


def _absence_note(snapshot: Path) -> Path:
    """The empty file by which the cache says that the hub has no configuration for a model."""
    return snapshot.parents[1] / ".no_exist" / snapshot.name / _CONFIGURATION


def _forms_of(name: str) -> tuple[tuple[str, ...], ...]:
    return ((CONFIG, WEIGHTS),) if is_vision_language(name) else _FORMS


def _download(client: Any, name: str) -> Path:
    repository = f"{_OWNER}/{name}"
    listed = set(client.list_repo_files(repository))
    form = next((form for form in _forms_of(name) if listed.issuperset(form)), None)
    if form is None:
        raise ModelError("its repository holds no inference model")
    # The weights come last, so that a folder which has them is whole.
    beside = _WITH_A_CHECKPOINT if WEIGHTS in form else ()
    files = [*listed.intersection([_CONFIGURATION, *beside]), *form]
    folder, *others = {Path(client.hf_hub_download(repository, file)).parent for file in files}
    if others:
        raise ModelError("it changed on the hub meanwhile, so try again")
    if _CONFIGURATION not in listed:
        _absence_note(folder).parent.mkdir(parents=True, exist_ok=True)
        _absence_note(folder).touch()
    return folder


def _advice(client: Any, name: str, error: Exception) -> str:
    files = ", ".join(_FORMS[-1] if name.endswith(_AS_ONNX) else _FORMS[0])
    files = "all files" if is_vision_language(name) else f"{files} and {_CONFIGURATION}"
    cause = (str(error).strip() or type(error).__name__).splitlines()[0]
    return (
        f"cannot download {name}: {cause}\n"
        f"On a machine that is online, get {files} from "
        f"{client.constants.ENDPOINT}/{_OWNER}/{name}\n"
        f"and put them in the folder {Path(name).absolute()}, or give their folder as the model."
    )
