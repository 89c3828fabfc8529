"""Results as JSON and as a Markdown table."""

import json
import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .contest import Outcome

Row = dict[str, Any]
"""Column titles with their values. A float is shown to three digits, and None as a dash."""


@dataclass
class Report:
    caption: str
    rows: list[Row] = field(default_factory=list)
    summary: Row = field(default_factory=dict)
    alarms: list[str] = field(default_factory=list)
    """Reasons not to believe the figures."""
    heading: str = ""

    def add(self, row: Row) -> None:
        """Append a row, and show it to whoever is waiting."""
        self.rows.append(row)
        print(", ".join(f"{key} {_cell(value)}" for key, value in row.items()), file=sys.stderr)

    def summarize(self, column: str, rows: Sequence[Row], title: str | None = None) -> None:
        """Add the geometric mean and the lowest of a column of ratios to the summary."""
        ratios = [row[column] for row in rows]
        # A mean that left out the rows that failed would flatter.
        if ratios and all(ratios):
            self.summary[f"{title or column}, geometric mean"] = statistics.geometric_mean(ratios)
            self.summary[f"{title or column}, lowest"] = min(ratios)

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        table = [columns, ["---"] * len(columns)]
        table += [[_cell(row.get(column)) for column in columns] for row in self.rows]
        parts = [self.heading, *(f"**WARNING: {alarm}**" for alarm in self.alarms), self.caption]
        parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in table))
        parts += [f"{title}: {_cell(value)}" for title, value in self.summary.items()]
        parts.append("\n".join(f"- {fault}" for fault in self.faults()))
        return "\n\n".join(filter(None, parts)) + "\n"

    def faults(self, column_prefix: str = "") -> list[str]:
        found = [
            f"{column}, {next(iter(row.values()))}: {value.fault}"
            for row in self.rows
            for column, value in row.items()
            if isinstance(value, Outcome) and value.fault and column.startswith(column_prefix)
        ]
        return list(dict.fromkeys(found))

    def save(self, stem: Path, context: Mapping[str, object]) -> None:
        stem.with_suffix(".json").write_text(json.dumps({**context, **asdict(self)}, indent=1))
        stem.with_suffix(".md").write_text(self.markdown(), "utf-8")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"
    return "-" if value is None else str(value)
