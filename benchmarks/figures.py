"""Measured figures go straight into the docs, between ``<!-- NAME -->`` and ``<!-- end NAME -->``."""

from collections.abc import Iterable
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"

Row = tuple[str, str, str]
"""What was measured, the figure and its goal."""


def publish(name: str, text: str, page: str = "performance.md") -> None:
    start, end, old = f"<!-- {name} -->\n", f"<!-- end {name} -->", (DOCS / page).read_text()
    (DOCS / page).write_text(f"{old[: old.index(start)]}{start}{text}\n{old[old.index(end) :]}")


def table_of(rows: Iterable[Row]) -> str:
    """Each row is also printed as it comes."""
    lines = ["| what | measured | goal |", "| --- | --- | --- |"]
    for row in rows:
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    return "\n".join(lines)
