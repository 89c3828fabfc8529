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
_BYTE_ORDER_MARK = "\ufeff"  # also stands in the middle of files that were joined


def read_lines(path: Path) -> tuple[str, ...]:
    """A label file's lines as they are. Which of them are labels depends on the model."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it holds zero bytes, as UTF-16 does")
    lines = tuple(text.rstrip("\n").split("\n"))
    if not any(map(label_on, lines)):
        raise InputError(f"{path} holds no labels")
    return lines


def label_on(line: str) -> str:
    return line.strip(_PADDING + _END_OF_FILE + _BYTE_ORDER_MARK)


def listed_labels(lines: Sequence[str], at_least: int = 0) -> tuple[str, ...]:
    """Blank lines do not count, but a line of one space does.

    Some of PaddleOCR's dictionaries list a tab. So other lines of white space count as well, if
    that brings too few labels to exactly `at_least`.
    """
    lines = [line.replace(_END_OF_FILE, "") for line in lines]
    filled = [label_on(line) or line[0] for line in lines if line]
    if len(filled) == at_least:
        return tuple(filled)
    paddings = {line[len(line.rstrip(_PADDING)) :] for line in lines if label_on(line)}
    return tuple(
        label_on(line) or " "
        for number, line in enumerate(lines, 1)
        if label_on(line) or _is_space_entry(line, paddings, number)
    )


def _is_space_entry(line: str, paddings: set[str], number: int) -> bool:
    """For a line of white space. `paddings` are the runs of it that end the other lines."""
    if line == " ":
        return True
    if not line.startswith(" ") or paddings <= {""}:
        return False
    as_entry, as_blank = line[1:] in paddings, line in paddings
    if as_entry == as_blank:
        raise InputError(
            f"--labels, line {number}: {line!r} may be a blank line or the entry for a space, "
            "since other lines end in white space too; make it empty, or one space"
        )
    return as_entry


def dictionary(lines: Sequence[str], classes: int | None) -> tuple[str, ...]:
    """A recogniser may or may not have a class for a space, so counting lets one title through."""
    fewest = classes - 2 if classes else 0
    entries = listed_labels(lines, fewest)
    if len(entries) == fewest:
        return entries
    words = [entry for entry in entries if _is_word(entry)]
    leads = _is_word(entries[0]) and len(words) <= len(entries) / 2
    if leads or (len(words) == 1 and len(entries) == fewest + 1):
        raise InputError(
            f"--labels: {words[0]!r} looks like a title or a comment, not like one of the "
            "recogniser's characters; remove that line"
        )
    return entries


def _is_word(entry: str) -> bool:
    if entry.startswith("<") and entry.endswith(">"):  # a token, such as <unk>
        return False
    return sum(not unicodedata.category(c).startswith(("M", "Cf")) for c in entry) > 1


def object_names(lines: Sequence[str], own_names: Sequence[str] | None) -> tuple[str, ...]:
    """For detectors and segmenters, whose outputs need not say how many classes they have."""
    names = tuple(filter(None, map(label_on, lines)))
    if len(names[0]) > 1 and (names[0].startswith("#") or names[0].endswith((":", "\uff1a"))):
        raise InputError(f"--labels: {names[0]!r} looks like a title or a comment; remove it")
    if own_names is not None and len(names) > len(own_names):
        raise InputError(
            f"--labels has {len(names)} names, but the model's own file has {len(own_names)}; "
            f"if {names[0]!r} is a title, remove it"
        )
    return names
