"""The LaTeX in a formula recognizer's tokens."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from oarlock.core.types import Array
from oarlock.pipeline.extras import require
from oarlock.pipeline.postprocessing import Decoded, misfit
from oarlock.pipeline.preprocessing.steps import Frame

_END = 2
# Tokens spell bytes. One that does not print is written as a character from 256 on.
_PRINTING = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTING} | {
    chr(256 + i): byte for i, byte in enumerate(sorted({*range(256)} - {*_PRINTING}))
}

_FONTS = "operatorname|mathrm|text|mathbf"
_GROUP_IN_A_FONT = re.compile(rf"\\(?:{_FONTS})\s?\*? {{.*?}}")
_COMMAND_BEFORE_A_WORD = re.compile(rf"\\(?!(?:{_FONTS})\s)[a-zA-Z]+(?=\s\w)")
_WRAPPED_CHINESE = re.compile(r"\\text\s*{([^{}\u4e00-\u9fff]*[\u4e00-\u9fff][^{}]*)}")
# A space after a sign or before one. That of the command "\ " stays.
_NEEDLESS_SPACE = re.compile(r"((?!\\ )[\W_\d](?=\s[\W_\da-zA-Z])|[a-zA-Z](?=\s[\W_\d]))\s")


@dataclass(frozen=True)
class Formula:
    vocabulary: Mapping[int, str] = field(default_factory=dict, repr=False)  # no special tokens

    def __call__(self, outputs: Sequence[Array], frame: Frame) -> Decoded:
        numbers = outputs[0]
        if numbers.dtype.kind not in "iu" or numbers.ndim != 2 or len(numbers) != 1:
            raise misfit("a formula recognizer", "tokens of shape [1, steps]", outputs)
        written = takewhile(lambda number: number != _END, numbers[0].tolist())
        spelt = b"".join(_bytes_of(self.vocabulary.get(number, "")) for number in written)
        latex = _WRAPPED_CHINESE.sub(r"\1", spelt.decode(errors="replace")).replace('"', "")
        return {"latex": _closed_up(require("ftfy", "reading formulas").fix_text(latex))}


def _bytes_of(token: str) -> bytes:
    if _BYTES.keys() >= set(token):
        return bytes(map(_BYTES.__getitem__, token))
    return token.encode(errors="replace")  # one that was added to the vocabulary as it is


def _closed_up(latex: str) -> str:
    """The model puts a space between all tokens. Take out those that PaddleX does."""
    groups = _GROUP_IN_A_FONT.findall(latex)
    commands = [command for group in groups for command in _COMMAND_BEFORE_A_WORD.findall(group)]
    for command in commands:
        # Then only these commands keep a space. Mending the text left no zero in it.
        latex = latex.replace(command, f"{command}\0").replace(" ", "")
    count = 1
    while count:
        latex, count = _NEEDLESS_SPACE.subn(r"\1", latex)
    return latex.replace("\0", " ")
