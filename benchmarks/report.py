"""Results as JSON and as a Markdown table."""

import json
import os
import platform
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .contest import Outcome
from .environments import Environments

Row = dict[str, Any]
"""Column titles with their values. A float is shown to three digits, and None as a dash."""

PEER_PACKAGES = {
    "Paddle 3": ("paddle33", "paddlepaddle"),
    "Paddle 2": ("paddle26", "paddlepaddle"),
    "paddle2onnx": ("paddle26", "paddle2onnx"),
    "ONNX Runtime": ("peers", "onnxruntime"),
    "OpenVINO": ("peers", "openvino"),
}


@dataclass
class Report:
    caption: str
    rows: list[Row] = field(default_factory=list)
    summary: Row = field(default_factory=dict)

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        table = [columns, ["---"] * len(columns)]
        table += [[_cell(row.get(column)) for column in columns] for row in self.rows]
        parts = [self.caption, "\n".join(f"| {' | '.join(cells)} |" for cells in table)]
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


def describe_machine(environments: Environments) -> dict[str, object]:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    return {
        "processor": name[1] if name else platform.processor(),
        "vector units": [unit for unit in ("avx2", "avx512f", "asimd") if unit in text.split()],
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "peers": {peer: environments.version(*where) for peer, where in PEER_PACKAGES.items()},
    }


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"
    return "-" if value is None else str(value)
