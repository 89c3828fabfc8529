"""The names of all the ops that a model may hold."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.frontends.onnx.registry import onnx_rules
from oarlock.frontends.paddle.registry import rules
from oarlock.frontends.paddle.rewrite import REWRITTEN_TYPES

# The readers turn these into a Program's inputs, outputs, weights and block results.
_STRUCTURE = {
    "legacy": ("feed", "fetch"),
    "pir": ("data", "feed", "fetch", "builtin.parameter", "cf.yield"),
}


class CatalogEntry(NamedTuple):
    name: str
    family: str
    spelling: str  # "legacy" is .pdmodel, __model__ and Lite's .nb; "pir" is .json; or "onnx"


def catalog() -> list[CatalogEntry]:
    entries = {CatalogEntry(name, "lite", "legacy") for name in REWRITTEN_TYPES}
    for dialect in ("legacy", "pir"):
        entries.update(CatalogEntry(name, "structure", dialect) for name in _STRUCTURE[dialect])
        for name, rule in rules(dialect).items():
            family = rule.function.__module__.rpartition(".")[2].replace("_", " ")
            entries.add(CatalogEntry(name, family, dialect))
    return sorted(entries)


def onnx_catalog() -> list[CatalogEntry]:
    entries = [CatalogEntry("Constant", "structure", "onnx")]  # The reader makes it a weight.
    for name, rule in onnx_rules().items():
        entries.append(CatalogEntry(name, rule.function.__module__.rpartition(".")[2], "onnx"))
    return sorted(entries)
