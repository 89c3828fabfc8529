"""Which published models `oarlock ocr` uses, for a size, a generation and a language."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.errors import InputError
from oarlock.formats.checkpoint_files import has_checkpoint
from oarlock.formats.files import DiskFolder
from oarlock.formats.published import is_vision_language, published_name, published_tasks
from oarlock.formats.read import Source
from oarlock.model import Model, load
from oarlock.pipeline.languages import SCRIPTS, language_code
from oarlock.pipeline.runners.models import reads_by_generating

# Where `oarlock ocr` and `Pipeline.ocr` differ from `oarlock run` and `Pipeline`.
OCR_DEFAULTS: dict[str, Any] = {"min_score": 0.5, "text_layer": True}

_LINE_CLASSIFIER = "PP-LCNet_x0_25_textline_ori"
_NONE = "none"
_CHINESE = ("zh", "en")
_EAST_ASIAN = (*_CHINESE, "zh-hant", "ja")
_LATIN = tuple(code for code in SCRIPTS["latin"] if code != "pi")


class _Family(NamedTuple):
    generation: str
    size: str
    languages: tuple[str, ...]  # of its own recognizer


# The first of a generation or of a size is the default for it.
_FAMILIES = (
    _Family("PP-OCRv6", "small", (*_EAST_ASIAN, *_LATIN)),
    _Family("PP-OCRv6", "tiny", (*_CHINESE, "zh-hant", *_LATIN)),
    _Family("PP-OCRv6", "medium", (*_EAST_ASIAN, *_LATIN)),
    _Family("PP-OCRv5", "mobile", _EAST_ASIAN),
    _Family("PP-OCRv5", "server", _EAST_ASIAN),
    _Family("PP-OCRv4", "mobile", _CHINESE),
    _Family("PP-OCRv4", "server", _CHINESE),
    _Family("PP-OCRv3", "mobile", _CHINESE),
)


class OcrChoice(NamedTuple):
    models: list[Model | Source]
    defaults: dict[str, Any]  # for options
    layout: str | None = None  # unless the user names one


def choose_ocr(models: Model | Source | None, lang: str | None, **parts: Any) -> OcrChoice:
    """`models` may also be PaddleOCR-VL, by its name or its place. `parts` are models by role."""
    name = published_name(models) if isinstance(models, str) else None
    is_published = name is not None and is_vision_language(name)
    if models is None or (isinstance(models, str) and not (is_published or _is_place(models))):
        return OcrChoice(choose_ocr_models(models, lang, **parts), OCR_DEFAULTS)
    if given := [role for role, part in ({"lang": lang} | parts).items() if part is not None]:
        raise InputError(f"PaddleOCR-VL reads any page by itself, so omit `{given[0]}=`")
    model = models if isinstance(models, Model) else load(models)
    if not reads_by_generating(model):
        raise InputError(f"`models=` takes a name or a PaddleOCR-VL checkpoint, but got {model!r}")
    return OcrChoice([model], {}, "PP-DocLayoutV2" if name == "PaddleOCR-VL" else "PP-DocLayoutV3")


def _is_place(text: str) -> bool:
    """A folder that is named like a size, such as tiny, counts only if it holds a checkpoint."""
    return text.startswith("hf://") or has_checkpoint(DiskFolder(Path(os.path.expanduser(text))))


def choose_ocr_models(
    models: str | None,
    lang: str | None,
    detector: Model | Source | None = None,
    recognizer: Model | Source | None = None,
    classifier: Model | Source | None = None,
) -> list[Model | Source]:
    """The detector, any line classifier, and the recognizer. Those that are given stand."""
    family = _family(models)
    if recognizer is not None and lang is not None:
        raise InputError("`lang=` picks a recognizer, so it does not go with `recognizer=`")
    if detector is not None and recognizer is not None:
        if models is not None:
            raise InputError("give `models=`, or `detector=` with `recognizer=`, not all three")
    elif classifier is None:  # Those who bring their own models may have no way to the hub.
        classifier = _LINE_CLASSIFIER
    is_unwanted = classifier is None or (
        isinstance(classifier, str) and classifier.lower() == _NONE
    )
    return [
        f"{family.generation}_{family.size}_det" if detector is None else detector,
        *([] if classifier is None or is_unwanted else [classifier]),
        _recognizer(family, lang) if recognizer is None else recognizer,
    ]


def _family(models: str | None) -> _Family:
    words = set(re.findall(r"v\d+|[a-z]+", re.sub(r"pp.?ocr", " ", str(models or "").lower())))
    for family in _FAMILIES:
        if words <= {family.generation[-2:], family.size} and (words or models is None):
            return family
    names = ", ".join(f"{family.generation}_{family.size}" for family in _FAMILIES)
    raise InputError(
        f"`models=` takes one of {names}, a part such as tiny, or PaddleOCR-VL; got {models!r}"
    )


def _recognizer(family: _Family, lang: str | None) -> str:
    own = f"{family.generation}_{family.size}_rec"
    if lang is None:
        return own
    wanted = set(map(language_code, re.split("[+,]", str(lang))))
    others = [name for name, task in published_tasks().items() if task == "text recognition"]
    # Those of the same generation, then the newest; of those, one made for the fewest languages.
    others.sort(key=lambda name: len(languages_of(name)))
    others.sort(key=lambda name: re.findall(r"v\d", name), reverse=True)
    others.sort(key=lambda name: (family.generation not in name, "server" in name or "med" in name))
    for name in (own, *others):
        if wanted.issubset(languages_of(name)):
            return name
    raise InputError(f"no published recognizer reads all of {lang}; choose one of them")


def languages_of(name: str) -> tuple[str, ...]:
    """The codes of those that a published recognizer reads."""
    if published_tasks().get(name) != "text recognition":
        return ()
    script, _, rest = name.partition("PP-OCR")
    for family in _FAMILIES:
        if f"{script}PP-OCR{rest}".startswith(f"{family.generation}_{family.size}_rec"):
            return tuple(dict.fromkeys(family.languages))
    if not rest:
        return _CHINESE
    # Each also has the letters of English.
    return tuple(dict.fromkeys((*SCRIPTS[script.rstrip("_")], "en")))
