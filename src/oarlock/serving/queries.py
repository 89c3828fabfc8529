"""The query strings of /predict and /export."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import QueryParams

from oarlock.errors import InputError

_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}
_CHOICES: dict[str, Mapping[str, object]] = {
    "draw": _TRUTHS | {"preview": "preview"},
    "words": _TRUTHS,
    "blocks": _TRUTHS,
    "drop_signature": _TRUTHS,
}
_EXAMPLES = {"pages": "1-3,7", "format": "NAME", "draw": "true or preview"}


@dataclass(frozen=True)
class Query:
    pages: str | None = None
    format: str | None = None
    draw: bool | str = False
    words: bool = False
    blocks: bool = False
    drop_signature: bool = False


def parse_query(given: QueryParams, *names: str) -> Query:
    """`names` are those that the route takes."""
    values: dict[str, Any] = {}
    for name in given:
        text = ",".join(given.getlist(name))
        value = _CHOICES[name].get(text.lower()) if name in _CHOICES else text
        if name not in names or value is None:
            known = ", ".join(f"{each}={_EXAMPLES.get(each, 'true')}" for each in names)
            raise InputError(f"the query takes {known}; got {name}={text}")
        values[name] = value
    return Query(**values)
