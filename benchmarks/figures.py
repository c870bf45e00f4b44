"""Measured figures go straight into the docs, between ``<!-- NAME -->`` and ``<!-- end NAME -->``."""

from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def publish(name: str, text: str, page: str = "performance.md") -> None:
    start, end, old = f"<!-- {name} -->\n", f"<!-- end {name} -->", (DOCS / page).read_text()
    (DOCS / page).write_text(f"{old[: old.index(start)]}{start}{text}\n{old[old.index(end) :]}")
