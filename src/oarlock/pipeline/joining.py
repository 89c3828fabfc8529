"""Wrapped lines as one text: where a space goes, and which hyphens only broke a word."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import reduce

from oarlock.pipeline.text import is_unspaced

_SOFT_HYPHEN = "\u00ad"
_HYPHENS = "-\u2010"
_DASHES = "\u2013\u2014"
_SENTENCE_END = re.compile(r"[.!?:\u3002\uff01\uff1f\uff1a\u2026\u061f\u0964][\W\d]{0,3}$")
_CLOSED_SENTENCE = re.compile(r"(?<!\d)[.!?]\d+$|[^\w,;]$")
_FIRST_WORD = re.compile(r"\w+(?:-\w+)*")
# English words that keep their hyphen in nearly every compound.
_HEADS = re.compile(r"self|well|half|high|low|quasi|(twen|thir|for|fif|six|seven|eigh|nine)ty")
_TAILS = re.compile(r"based|known|related|specific|term|scale|level|driven|oriented|dependent")
_SUFFIXES = re.compile(r"(ish|less|er|est|ly|land|light|way|ness|hood|fold|spring|ing)\w{0,4}")
_PREFIXES = re.compile(r"un|in|de|re|up|inter|mid|cor")
_LINKS = re.compile(r"-(to|of|in|by|and) | (to|of|in|by|and)-")
_CONJUNCTIONS = ("and", "und", "oder")  # as in "pre- and post-war"


def ends_sentence(text: str) -> bool:
    """Quotes, brackets or a footnote's number may follow its mark."""
    end = text.rstrip()[-6:]
    return bool(_SENTENCE_END.search(end) and _CLOSED_SENTENCE.search(end))


def ends_in_hyphen(text: str) -> bool:
    return text[-1:] in tuple(_HYPHENS + _SOFT_HYPHEN) and text[-2:-1].isalnum()


def joined(lines: Iterable[str], context: str = "") -> str:
    """`context` is text in lower case, whose spellings settle the doubtful hyphens."""
    parts = filter(None, map(str.strip, lines))
    return reduce(lambda text, line: _join(text, line, context), parts, next(parts, ""))


def _join(text: str, line: str, context: str) -> str:
    if text[-1] == _SOFT_HYPHEN:
        return text[:-1] + line
    if ends_in_hyphen(text) and (tail := _FIRST_WORD.match(line)):
        head = re.split(r"[^\w-]", text[-60:-1])[-1]
        if tail[0] in _CONJUNCTIONS and f"{head}{tail[0]}".lower() not in context:
            return f"{text} {line}"
        return (text if _is_compound(head, tail[0], context) else text[:-1]) + line
    is_closed_dash = text[-1] in _DASHES and text[-2:-1].strip()
    if is_closed_dash or is_unspaced(text[-1]) or is_unspaced(line[0]):
        return text + line
    return f"{text} {line}"


def _is_compound(head: str, tail: str, context: str) -> bool:
    if len(head) < 2 or not (head[-1].isalpha() and tail[0].isalpha()) or is_unspaced(tail[0]):
        return True
    before, after = head.lower(), tail.lower()
    if before + after in context:
        return False
    if f"{before}-{after}" in context:
        return True
    if head.isupper() != tail.isupper() or (tail[0].isupper() and not head.isupper()):
        return True  # DNA-binding, anti-American
    if "-" in head or "-" in tail:  # "state-of-the-art", but not "well-estab-lished"
        return (head + tail).count("-") > 1 or bool(_LINKS.search(f"{before} {after}"))
    if _HEADS.fullmatch(before):
        return not _SUFFIXES.fullmatch(after)
    return bool(_TAILS.fullmatch(after)) and not _PREFIXES.fullmatch(before)
