"""Einstein summation, as transposes and matmuls."""

from __future__ import annotations

import re
from typing import NamedTuple

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import extent, sizes
from oarlock.frontends.common.diagonals import diagonal

_SUBSCRIPTS = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class _Term(NamedTuple):
    value: Value
    labels: str  # one for each axis

    def ordered(self, g: Builder, labels: str) -> Value:
        return g.transpose(self.value, [self.labels.index(label) for label in labels])


def _spelled_out(subscripts: str, spread: int) -> str:
    """Replace the ellipsis by one label for each axis, counted from its end as in broadcasting."""
    return subscripts.replace("...", "".join(chr(n) for n in reversed(range(spread))))


def _parse(equation: str, operands: list[Value]) -> tuple[list[_Term], str]:
    left, arrow, wanted = equation.replace(" ", "").partition("->")
    parts = left.split(",")
    misfit = ModelError(f"the equation {equation!r} does not suit {[x.type for x in operands]}")
    if len(parts) != len(operands) or not all(map(_SUBSCRIPTS.fullmatch, [*parts, wanted])):
        raise misfit
    spreads = [x.rank - len(part.replace("...", "")) for part, x in zip(parts, operands)]
    terms = [_Term(x, _spelled_out(part, n)) for x, part, n in zip(operands, parts, spreads)]
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    wanted = _spelled_out(wanted, max(spreads))
    if (
        any(len(term.labels) != term.value.rank for term in terms)
        or len(set(wanted)) != len(wanted)
        or not set(wanted) <= {label for term in terms for label in term.labels}
    ):
        raise misfit
    return terms, wanted


def _simplified(g: Builder, term: _Term, needed: str) -> _Term:
    """With repeated labels taken along their diagonal, and those not `needed` summed."""
    x, labels = term
    for label in dict.fromkeys(term.labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            x = diagonal(g, x, 0, first, labels.index(label, first + 1))
            labels = labels.replace(label, "", 2) + label
    x = g.reduce("sum", x, [axis for axis, label in enumerate(labels) if label not in needed])
    return _Term(x, "".join(label for label in labels if label in needed))


def _as_matrices(g: Builder, term: _Term, batch: str, rows: str, columns: str) -> Value:
    x = term.ordered(g, batch + rows + columns)
    start, middle = len(batch), len(batch + rows)
    if len(rows) <= 1 and len(columns) <= 1:
        return g.unsqueeze(x, [-2] * (not rows) + [-1] * (not columns))
    groups = [extent(g, x, range(start, middle)), extent(g, x, range(middle, x.rank))]
    return g.reshape(x, [sizes(g, x, range(start)), *groups], zero_copies=False)


def _contracted(g: Builder, a: _Term, b: _Term, needed: str) -> _Term:
    a, b = _simplified(g, a, needed + b.labels), _simplified(g, b, needed + a.labels)
    batch = "".join(c for c in a.labels if c in b.labels and c in needed)
    summed = "".join(c for c in a.labels if c in b.labels and c not in needed)
    rows = "".join(c for c in a.labels if c not in b.labels)
    columns = "".join(c for c in b.labels if c not in a.labels)
    left, right = (
        _as_matrices(g, a, batch, rows, summed),
        _as_matrices(g, b, batch, summed, columns),
    )
    y = g.matmul(left, right) if summed else g.mul(left, right)
    if len(rows) <= 1 and len(columns) <= 1:
        y = g.squeeze(y, [-2] * (not rows) + [-1] * (not columns))
    else:
        own = [
            sizes(g, t.value, map(t.labels.index, part)) for t, part in ((a, rows), (b, columns))
        ]
        y = g.reshape(y, [sizes(g, y, range(len(batch))), *own], zero_copies=False)
    return _Term(y, batch + rows + columns)


def summation(g: Builder, equation: str, operands: list[Value]) -> Value:
    """`numpy.einsum`, contracting the operands from left to right."""
    (total, *rest), wanted = _parse(equation, operands)
    for index, term in enumerate(rest, 1):
        total = _contracted(g, total, term, wanted + "".join(t.labels for t in rest[index:]))
    return _simplified(g, total, wanted).ordered(g, wanted)
