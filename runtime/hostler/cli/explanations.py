"""Explanations as people read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from hostler.cli.answer import Answer, Map, Table
from hostler.cli.output import counted, print_line, print_table
from hostler.planning.explain.new_node import NEW_NODE
from hostler.planning.explain.report import Explanation
from hostler.wording import some

_MAX_NODES = 5
_MAX_BLOCKERS = 12


@dataclass
class _Alike:
    first: Explanation
    feasible_count: int
    node_count: int
    pods: list[str]


class Explanations:
    """Pods that would read the same are kept and shown once."""

    def __init__(self, show_all: bool) -> None:
        self._node_limit = None if show_all else _MAX_NODES
        self._blocker_limit = None if show_all else _MAX_BLOCKERS
        self._groups: dict[int, _Alike] = {}
        self._count = self._fitting_count = 0

    def add(self, found: Explanation, *, is_shown: bool) -> None:
        """One that is not to be shown is only counted."""
        self._count += 1
        self._fitting_count += found.node is not None
        if not is_shown:
            return
        feasible = [node for node in found.nodes if node.feasible]
        advice = [remedy.changes for remedy in found.remedies]
        shown = found.message, found.current_node, feasible, found.blockers, advice, found.notes
        key = hash(msgspec.json.encode(shown))
        if key not in self._groups:
            feasible.sort(key=lambda node: (node.name != found.node, -node.total))
            best = feasible[: self._node_limit]
            best += [node for node in feasible[len(best) :] if node.name == found.current_node]
            brief = msgspec.structs.replace(found, nodes=best)
            self._groups[key] = _Alike(brief, len(feasible), len(found.nodes), [])
        self._groups[key].pods.append(found.pod)

    def print(self) -> None:
        if not self._groups:
            print_line("No pod is pending. Name a pod to see why it is where it is.")
        for number, group in enumerate(self._groups.values()):
            if number:
                print_line()
            self._print(group)

    def answer(self, moment: str) -> Answer:
        """The same as tables, for Markdown and reports."""
        groups, fitting, total = self._groups.values(), self._fitting_count, self._count
        verdict = (
            f"{fitting:,} of {counted(total, 'pod')} would get a node." if total else "No pod is pending."
        )
        named = [(some(group.pods), group.first) for group in groups]
        pods = [(some(group.pods), _verdict(group), group.first.message or "") for group in groups]
        remedies = [
            (name, ", and ".join(each.changes), "the new node" if each.node == NEW_NODE else each.node)
            for name, found in named
            for each in found.remedies
        ]
        scores = [
            (name, node.name, node.total, ", ".join(f"{key} {n:,}" for key, n in node.scores.items() if n))
            for name, found in named
            for node in (found.nodes if found.node else ())
        ]
        tables = [
            Table("Pods", ["pod", "verdict", "message"], pods, is_bad=fitting < total),
            self._blockers("What is in the way", [each for each in named if not each[1].node]),
            Table("Any one of these makes it fit", ["pod", "remedy", "it then goes to"], remedies),
        ]
        details = [
            Table("Best nodes", ["pod", "node", "total", "scores"], scores),
            self._blockers("What rules the other nodes out", [each for each in named if each[1].node]),
        ]
        remarks = [f"{name}: {line}" for name, found in named for line in (*found.notes, *_preemption(found))]
        return Answer(
            "explain", fitting == total, verdict, None, Map(moment), tables, remarks, details=details
        )

    def _blockers(self, title: str, named: Sequence[tuple[str, Explanation]]) -> Table:
        rows = [
            (name, each.detail, _nodes(each.nodes, self._node_limit))
            for name, found in named
            for each in found.blockers
        ]
        return Table(title, ["pod", "blocker", "where"], rows)

    def _print(self, group: _Alike) -> None:
        found = group.first
        print_line(f"{found.pod}: {_verdict(group)}", style="bold green" if found.node else "bold red")
        if len(group.pods) > 1:
            caveat = ", but for ties," if found.node else ""
            print_line(f"The same goes{caveat} for {some(group.pods[1:])}.", indent=2)
        if found.message:
            print_line(found.message, indent=2, style="dim" if found.blockers else "")
        for note in found.notes:
            print_line(note, indent=2, style="yellow")
        for line in _preemption(found):
            print_line(line, indent=2)
        if found.nodes and found.node:
            _print_scores(found)
        if found.blockers:
            _heading("What rules the other nodes out" if group.feasible_count else "What is in the way")
            shown = found.blockers[: self._blocker_limit]
            for blocker in shown:
                print_line(blocker.detail, bullet="- ", indent=2)
                print_line(_nodes(blocker.nodes, self._node_limit), indent=4, style="dim")
            if hidden := len(found.blockers) - len(shown):
                print_line(f"... and {hidden:,} more; --all lists them", indent=2, style="dim")
        if found.remedies:
            _heading("Any one of these makes it fit (each was tried)")
            for number, remedy in enumerate(found.remedies, 1):
                for step, change in enumerate(remedy.changes):
                    print_line(change, bullet="   and " if step else f"{number}. ", indent=2)
                if remedy.node != NEW_NODE:
                    print_line(f"it then goes to {remedy.node}", indent=5, style="dim")


def _verdict(group: _Alike) -> str:
    found = group.first
    fits = f"fits {group.feasible_count:,} of {counted(group.node_count, 'node')}"
    if found.error:
        return "could not be judged"
    if found.current_node:
        now = f"would go to {found.node}" if found.node else "would stay pending"
        return f"is on {found.current_node}; scheduled anew, it {fits} and {now}"
    if found.node:
        return f"{fits}, and would go to {found.node}"
    return "is held back" if found.gated or group.feasible_count else f"is pending; it {fits}"


def _preemption(found: Explanation) -> Iterator[str]:
    if found.preemption:
        victims = some(found.preemption.victims, 10) or "no more pods"
        yield f"It would preempt {victims} on {found.preemption.node}."


def _print_scores(found: Explanation) -> None:
    _heading("Best nodes")
    plugins = [name for name in found.nodes[0].scores if any(node.scores[name] for node in found.nodes)]
    rows: list[list[str | int]] = [
        [node.name, node.total, *(node.scores[name] for name in plugins)] for node in found.nodes
    ]
    print_table(["NODE", "TOTAL", *(name.removeprefix("NodeResources") for name in plugins)], rows, indent=2)


def _nodes(names: Sequence[str], limit: int | None) -> str:
    return f"on {counted(len(names), 'node')}: {some(names, 3 if limit else len(names))}"


def _heading(text: str) -> None:
    print_line()
    print_line(text, style="bold", indent=2)
