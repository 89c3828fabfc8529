"""Rewrite the table at the end of docs/reference/ops.md from the registry."""

from collections import defaultdict
from pathlib import Path

from oarlock.frontends.catalog import catalog

PAGE = Path(__file__).resolve().parents[2] / "docs" / "reference" / "ops.md"
MARK = "<!-- The rest is written by tools/documentation/op_table.py. -->\n"


def current_page() -> str:
    families: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for entry in catalog():
        families[entry.family][entry.spelling].add(entry.name)
    legacy, pir = ({e.name for e in catalog() if e.spelling == s} for s in ("legacy", "pir"))
    lines = [
        f"There are {len(legacy)} legacy ops and {len(pir)} PIR ops.",
        "",
        "| Family | Both spellings | Legacy only | PIR only |",
        "|---|---|---|---|",
    ]
    for family, names in sorted(families.items()):
        old, new = names["legacy"], names["pir"]
        cells = (" ".join(f"`{n}`" for n in sorted(s)) for s in (old & new, old - new, new - old))
        lines.append(f"| {family} | {' | '.join(cells)} |")
    prose, _, _ = PAGE.read_text("utf-8").partition(MARK)
    return f"{prose}{MARK}\n" + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
