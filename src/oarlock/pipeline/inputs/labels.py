"""Files of class names, and recognizers' dictionaries.

An entry's place is its class, so one line too many would silently rename every class after it.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from oarlock.errors import InputError

# Not all that Unicode calls white space: dictionaries list the ideographic and no-break spaces.
_PADDING = " \t\f\v"
_LONGEST_UNIT = 3  # characters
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


def listed_labels(lines: Sequence[str]) -> tuple[str, ...]:
    """Blank lines do not count, but a line of one space does."""
    lines = [line.replace(_END_OF_FILE, "") for line in lines]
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
            f"`labels=`, line {number}: {line!r} may be a blank line or the entry for a space, "
            "since other lines end in white space too; make it empty, or one space"
        )
    return as_entry


def dictionary(
    lines: Sequence[str], count_classes: Callable[[], int], are_typed: bool = True
) -> tuple[str, ...]:
    """A recognizer has a class for the CTC blank, one for each entry, and maybe one for a space.

    So counting lets one line too many through. Lines that a program wrote hold no such line.
    """
    entries = listed_labels(lines)
    words = [entry for entry in entries if _is_word(entry)]
    if len(entries) == len(lines) and not words:
        return entries
    most = count_classes() - 1
    # PaddleOCR takes every line for an entry, and some of its files have a tab or an empty line.
    lines = [line.replace(_END_OF_FILE, "") for line in lines]
    literal = tuple(label_on(line) or line[:1] for line in lines)
    fitting = [
        each
        for each in (entries, tuple(filter(None, literal)), literal)
        if 0 <= most - len(each) <= 1
    ]
    if fitting and not are_typed:
        return fitting[-1]
    if len({tuple(n for n, entry in enumerate(each) if label_on(entry)) for each in fitting}) > 1:
        number = next(n for n, line in enumerate(lines, 1) if not label_on(line) and line != " ")
        raise InputError(
            f"`labels=`, line {number} is blank, and the recognizer's {most + 1} classes fit the "
            "dictionary both with that line and without it. If the model was trained with this "
            "very file, put one space on that line; otherwise delete the line"
        )
    entries = fitting[0] if fitting else entries
    if len(entries) >= most and (title := _title_among(entries, words)):
        raise InputError(
            f"`labels=`: {title!r} looks like a title or a comment, not like one of the "
            "recognizer's characters. Remove that line or, if it is an entry, give the dictionary "
            "as character_dict in an inference.yml"
        )
    return entries


def _title_among(entries: Sequence[str], words: Sequence[str]) -> str | None:
    """Entries such as "kg" are short, and hold no space."""
    if not words or len(words) > len(entries) / 2:
        return None
    if entries[0] == words[0] and (len(words) == 1 or len(words[0]) > _LONGEST_UNIT):
        return words[0]
    comments = [word for word in words if " " in word or word[0] == "#" or word[-1] in ":\uff1a"]
    return comments[0] if len(comments) == 1 else None


def _is_word(entry: str) -> bool:
    if entry.startswith("<") and entry.endswith(">"):  # a token, such as <unk>
        return False
    return sum(not unicodedata.category(c).startswith(("M", "Cf")) for c in entry) > 1


def object_names(lines: Sequence[str], own_names: Sequence[str] | None) -> tuple[str, ...]:
    """For detectors and segmenters, whose outputs need not say how many classes they have."""
    names = tuple(filter(None, map(label_on, lines)))
    if len(names[0]) > 1 and (names[0].startswith("#") or names[0].endswith((":", "\uff1a"))):
        raise InputError(f"`labels=`: {names[0]!r} looks like a title or a comment; remove it")
    if own_names is not None and len(names) > len(own_names):
        raise InputError(
            f"`labels=` has {len(names)} names, but the model's own file has {len(own_names)}; "
            f"if {names[0]!r} is a title, remove it"
        )
    return names
