"""The JSON of an inference request, and its validation."""

from __future__ import annotations

import json
import re
import uuid
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from oarlock.errors import InputError, LimitError
from oarlock.serving.json_reader import MOST_AXES

_MOST_BYTES = 250_000  # of JSON, besides the tensors' data
_DATA = re.compile(rb'"data"\s*:\s*(?=\[)')
_NO_DATA = Raw(b"null")


# An unknown parameter would ask for behavior that is not there, so it is refused.
class InputParameters(Struct, forbid_unknown_fields=True):
    binary_data_size: int | None = None


class OutputParameters(Struct, forbid_unknown_fields=True):
    binary_data: bool | None = None


class RequestParameters(Struct, forbid_unknown_fields=True):
    binary_data_output: bool = False
    timeout: int = 0  # microseconds


# KServe's client writes null for whatever it leaves out.
class RequestInput(Struct, gc=False):
    name: str
    datatype: str
    shape: Annotated[list[Annotated[int, Meta(ge=0)]], Meta(max_length=MOST_AXES)]
    data: Raw = _NO_DATA
    parameters: InputParameters | None = None


class RequestOutput(Struct, gc=False):
    name: str
    parameters: OutputParameters | None = None


class InferenceRequest(Struct):
    inputs: list[RequestInput]
    outputs: list[RequestOutput] | None = None
    id: str | None = None
    parameters: RequestParameters | None = None


_DECODER = msgspec.json.Decoder(InferenceRequest)


class RequestJson:
    """Decodes all but the tensors' data, which stays text until `data_of` is asked for it.

    Each list of numbers is swapped for a key first. That leaves msgspec a small document, and one
    without NaN, which it would refuse.
    """

    def __init__(self, text: bytes) -> None:
        try:
            if (encoding := json.detect_encoding(text)) != "utf-8":
                text = text.decode(encoding).encode()
            self._text = text
            self._spans: dict[bytes, slice] = {}
            self.request = _DECODER.decode(self._without_data())
        except msgspec.ValidationError as error:
            raise InputError(f"the request is not valid: {error}") from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            cause = re.sub(r"(?<=\(byte )\d+", self._original_position, str(error))
            raise InputError(f"the request is not JSON: {cause}") from None

    def data_of(self, entry: RequestInput) -> bytes | None:
        if entry.data == _NO_DATA:
            return None
        given = bytes(entry.data)
        return self._text[self._spans[given]] if given in self._spans else given

    def _without_data(self) -> bytes:
        text, kept = self._text, bytearray()
        copied = position = 0
        while match := _DATA.search(text, position, copied + _MOST_BYTES - len(kept)):
            position = start = match.end()
            if end := _end_of_numbers(text, start):
                key = b'"%b"' % uuid.uuid4().hex.encode()  # so that no data can be taken for a key
                self._spans[key] = slice(start, end)
                kept += text[copied:start] + key
                copied = position = end
        if len(kept) + len(text) - copied > _MOST_BYTES:
            raise LimitError(
                f"the request's JSON is over {_MOST_BYTES:,} bytes, not counting each "
                '"data" list that holds only numbers'
            )
        return bytes(kept) + text[copied:]

    def _original_position(self, match: re.Match[str]) -> str:
        position = int(match[0])
        for key, span in self._spans.items():
            if position > span.start:
                position += span.stop - span.start - len(key)
        return str(position)


def _end_of_numbers(text: bytes, start: int) -> int | None:
    """Where the list at `start` ends, unless a string or an object comes first."""
    stop = len(text)
    for mark in (b'"', b"}"):
        if (found := text.find(mark, start, stop)) >= 0:
            stop = found
    end = text.rfind(b"]", start, stop) + 1
    is_flat = text.find(b"[", start + 1, end) < 0 and text.find(b"]", start, stop) == end - 1
    is_closed = is_flat or text.count(b"[", start, end) == text.count(b"]", start, end)
    return end if end and is_closed else None
