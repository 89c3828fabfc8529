"""Read flatbuffer tables with every offset checked.

The flatbuffers package has no verifier in Python: it would read a negative offset from the end.
"""

from __future__ import annotations

import struct
from typing import Any

from oarlock.errors import ModelError

_OFFSET = struct.Struct("<I")
_SCALARS = {code: struct.Struct("<" + code) for code in "?BHiqfd"}
# Tables may share children, so a small file could describe an endless tree. Reading it is paid
# for in bytes, from a budget that a file without sharing cannot use up.
_BUDGET_PER_BYTE = 8


class _Buffer:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._budget = _BUDGET_PER_BYTE * len(data)
        self.layouts: dict[int, tuple[int, ...]] = {}

    def span(self, start: int, size: int) -> memoryview:
        if start < 0 or size < 0 or start + size > len(self.data):
            raise ModelError("the file is cut short or damaged: an offset points outside it")
        self._budget -= size
        if self._budget < 0:
            raise ModelError("the file is damaged: its tables overlap")
        return self.data[start : start + size]

    def scalar(self, start: int, layout: struct.Struct) -> Any:
        return layout.unpack(self.span(start, layout.size))[0]

    def follow(self, position: int) -> int:
        return position + int(self.scalar(position, _OFFSET))

    def vector(self, start: int, item_size: int) -> memoryview:
        return self.span(start + 4, self.scalar(start, _OFFSET) * item_size)

    def text(self, start: int) -> str:
        return str(self.vector(start, 1), "utf-8", "replace")


class FlatbufferTable:
    """Fields by slot number. An absent field reads as zero, or as empty."""

    __slots__ = ("_buffer", "_offsets", "_start")

    def __init__(self, buffer: _Buffer, start: int) -> None:
        self._buffer, self._start = buffer, start
        layout = start - buffer.scalar(start, _SCALARS["i"])
        if layout not in buffer.layouts:
            count = buffer.scalar(layout, _SCALARS["H"]) // 2 - 2
            buffer.layouts[layout] = _numbers(buffer.span(layout + 4, 2 * count), "H")
        self._offsets = buffer.layouts[layout]

    @classmethod
    def root(cls, data: memoryview) -> FlatbufferTable:
        buffer = _Buffer(data)
        return cls(buffer, buffer.follow(0))

    def scalar(self, slot: int, code: str) -> Any:
        position = self._position(slot)
        layout = _SCALARS[code]
        if position is None:
            return layout.unpack(bytes(layout.size))[0]
        return self._buffer.scalar(position, layout)

    def table(self, slot: int) -> FlatbufferTable | None:
        position = self._position(slot)
        return (
            None
            if position is None
            else FlatbufferTable(self._buffer, self._buffer.follow(position))
        )

    def text(self, slot: int) -> str:
        return str(self.raw(slot), "utf-8", "replace")

    def raw(self, slot: int, item_size: int = 1) -> memoryview:
        position = self._position(slot)
        if position is None:
            return memoryview(b"")
        return self._buffer.vector(self._buffer.follow(position), item_size)

    def numbers(self, slot: int, code: str) -> list[Any]:
        return list(_numbers(self.raw(slot, _SCALARS[code].size), code))

    def tables(self, slot: int) -> list[FlatbufferTable]:
        return [FlatbufferTable(self._buffer, start) for start in self._members(slot)]

    def texts(self, slot: int) -> list[str]:
        return [self._buffer.text(start) for start in self._members(slot)]

    def _position(self, slot: int) -> int | None:
        offset = self._offsets[slot] if slot < len(self._offsets) else 0
        return self._start + offset if offset else None

    def _members(self, slot: int) -> list[int]:
        position = self._position(slot)
        if position is None:
            return []
        start = self._buffer.follow(position)
        offsets = _numbers(self._buffer.vector(start, 4), "I")
        return [start + 4 + 4 * index + offset for index, offset in enumerate(offsets)]


def _numbers(data: memoryview, code: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{len(data) // struct.calcsize('<' + code)}{code}", data)
