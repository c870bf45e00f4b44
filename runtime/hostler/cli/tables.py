"""The tables that several commands' answers have."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hostler.cli.answer import Table
from hostler.planning.simulate import Pending, Preempted
from hostler.wording import some

if TYPE_CHECKING:
    from hostler.planning.evacuation import Blocked
    from hostler.planning.evictions import Move


def move_tables(
    moves: "Sequence[Move]", preempted: Sequence[Preempted], *, is_refused: bool = False
) -> list[Table]:
    title, pod = (
        ("Pods that could move, if nothing were blocked", "could move") if is_refused else ("Moves", "pod")
    )
    return [
        Table(title, ["step", pod, "from", "to"], [(m.step, m.pod, m.from_, m.to) for m in moves]),
        preempted_table(preempted),
    ]


def blocked_table(blocked: "Sequence[Blocked]") -> Table:
    rows = [(b.pod, b.node, b.reason) for b in blocked]
    return Table("Blocked", ["blocked", "node", "why"], rows, is_bad=True)


def pending_table(title: str, pending: Sequence[Pending]) -> Table:
    return Table(title, ["pending", "why"], [(each.pod, each.message) for each in pending], is_bad=True)


def preempted_table(preempted: Sequence[Preempted]) -> Table:
    rows = [(p.pod, p.node, p.by) for p in preempted]
    return Table("Would be preempted", ["preempted", "node", "by"], rows)


def nodes_table(names: Sequence[str]) -> Table:
    """For a report, if the verdict has no room for every name."""
    is_cut = some(names) != ", ".join(names)
    return Table("Nodes asked about", ["node"], [(name,) for name in names if is_cut])
