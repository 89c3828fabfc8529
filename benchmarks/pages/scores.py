"""The two scores of a page's text, from 0 to 100. Both ignore case, spaces and punctuation."""

import re
import unicodedata
from collections import Counter

from rapidfuzz.distance import Levenshtein

_HAN = "\u3400-\u9fff"
_WORD = re.compile(rf"[{_HAN}]|[^\W_{_HAN}]+")
_HYPHEN_AT_LINE_END = re.compile(r"(?<=[^\W\d_])-[ \t]*\n\s*(?=[^\W\d_])")


def words_of(text: str) -> list[str]:
    """Each Chinese character is a word, and a word that a line's end breaks is joined."""
    return _WORD.findall(_HYPHEN_AT_LINE_END.sub("", unicodedata.normalize("NFKC", text).lower()))


def word_score(text: str, truth: str) -> float:
    """F1 over the bag of words."""
    found, wanted = Counter(words_of(text)), Counter(words_of(truth))
    return 200 * (found & wanted).total() / max(found.total() + wanted.total(), 1)


def order_score(text: str, truth: str) -> float:
    """One minus the edit distance over the whole page."""
    return 100 * Levenshtein.normalized_similarity(
        "".join(words_of(text)), "".join(words_of(truth))
    )
