"""Writes a library's header and its example program."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from oarlock.core.types import DType
from oarlock.engines.native.library.platforms import Platform
from oarlock.engines.native.library.structures import MOST_AXES, Status

_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t", "float16": "uint16_t"}
_COMPILERS = {
    "linux": "{}-linux-gnu-gcc",
    "android": "{}-linux-android24-clang",
    "windows": "{}-w64-mingw32-gcc",
    "macos": "clang --target={}-apple-macos11",
}


class CTensor(NamedTuple):
    name: str
    dtype: DType
    dims: str  # as the header shows them
    example: Sequence[int] = ()  # for an input, a shape that the model takes

    @property
    def c_type(self) -> str:
        if self.dtype.kind == "c":  # Only its size matters to the example.
            return f"char[{self.dtype.itemsize}]"
        return _C_TYPES.get(self.dtype.name, f"{self.dtype.name}_t")


def compiler_for(where: Platform) -> str:
    """The usual command."""
    if where == Platform.here():
        return "gcc" if where.system == "windows" else "cc"
    return _COMPILERS[where.system].format(where.processor)


def link_arguments(name: str, where: Platform) -> list[str]:
    threads = ["-pthread"] * (where.system == "linux")
    return ["-O2", f"{name}_example.c", f"{name}.o", *threads, "-o", f"{name}_example"]


def build_line(name: str, where: Platform) -> str:
    return " ".join([compiler_for(where), *link_arguments(name, where)])


def render_sources(name: str, where: Platform, **values: object) -> dict[str, str]:
    """The files' contents, by name."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["comment"] = _in_comment
    values |= {"name": name, "target": where, "build_line": build_line(name, where)}
    values |= {"statuses": list(Status), "most_axes": MOST_AXES}
    files = {f"{name}.h": "header.h.jinja", f"{name}_example.c": "example.c.jinja"}
    return {file: environment.get_template(x).render(values) for file, x in files.items()}


def _in_comment(text: str) -> str:
    """Names come from the model's files, and must not end the comment that shows them."""
    text = text.encode("unicode_escape").decode()
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
