"""Files of class names, and recognisers' dictionaries.

An entry's place is its class, so one line too many would silently rename every class after it.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from oarlock.errors import InputError

# Not all that Unicode calls white space: dictionaries list the ideographic and no-break spaces.
_PADDING = " \t\f\v"
_END_OF_FILE = "\x1a"  # Ctrl-Z, as DOS tools leave it


def read_labels(path: Path) -> tuple[str, ...]:
    """One label on each line. Blank lines do not count, but a line of one space does."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it holds zero bytes, as UTF-16 does")
    # Files that were joined keep their marks, which then stand in the middle.
    lines = text.replace(_END_OF_FILE, "").replace("\ufeff", "").split("\n")
    paddings = {line[len(line.rstrip(_PADDING)) :] for line in lines if line.strip(_PADDING)}
    labels = []
    for number, line in enumerate(lines, 1):
        if label := line.strip(_PADDING):
            labels.append(label)
        elif _is_space_entry(line, paddings, f"{path}, line {number}"):
            labels.append(" ")
    if not labels:
        raise InputError(f"{path} holds no labels")
    return tuple(labels)


def _is_space_entry(line: str, paddings: set[str], place: str) -> bool:
    """For a line of white space. `paddings` are the runs of it that end the other lines."""
    if line == " ":
        return True
    if not line.startswith(" ") or paddings <= {""}:
        return False
    as_entry, as_blank = line[1:] in paddings, line in paddings
    if as_entry == as_blank:
        raise InputError(
            f"{place}: {line!r} may be a blank line or the entry for a space, since other lines "
            "end in white space too; make it empty, or one space"
        )
    return as_entry


def refuse_title_in_dictionary(entries: Sequence[str], classes: int | None) -> None:
    """A recogniser may or may not have a class for a space, so counting lets one line through."""
    if classes == len(entries) + 2:
        return
    words = [entry for entry in entries if _is_word(entry)]
    leads = _is_word(entries[0]) and len(words) <= len(entries) / 2
    if leads or len(words) == 1:
        raise InputError(
            f"--labels: {words[0]!r} looks like a title or a comment, not like one of the "
            "recogniser's characters; remove that line"
        )


def _is_word(entry: str) -> bool:
    if entry.startswith("<") and entry.endswith(">"):  # a token, such as <unk>
        return False
    return sum(not unicodedata.category(c).startswith(("M", "Cf")) for c in entry) > 1


def refuse_title_in_names(names: Sequence[str], own_names: Sequence[str] | None) -> None:
    """For detectors and segmenters, whose outputs need not say how many classes they have."""
    if len(names[0]) > 1 and (names[0].startswith("#") or names[0].endswith((":", "\uff1a"))):
        raise InputError(f"--labels: {names[0]!r} looks like a title or a comment; remove it")
    if own_names is not None and len(names) > len(own_names):
        raise InputError(
            f"--labels has {len(names)} names, but the model's own file has {len(own_names)}; "
            f"if {names[0]!r} is a title, remove it"
        )
