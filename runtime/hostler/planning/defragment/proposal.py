"""What a search has found, with its moves in an order in which each has room. Nodes go by their rows."""

from collections.abc import Sequence
from typing import NamedTuple

from hostler.planning.defragment.occupancy import Occupancy
from hostler.planning.defragment.units import Unit
from hostler.planning.defragment.victims import Victims
from hostler.planning.packing import Packer
from hostler.snapshot.pod_info import PodInfo


class Choice(NamedTuple):
    """A pod of the unit goes to that node, once the victims have left it."""

    unit: Unit
    pod: PodInfo
    row: int
    victims: Victims


class Proposal(NamedTuple):
    """`starts` has the nodes of each waiting unit, and `moves` the next nodes of each running one. Room is
    made on the `cleared` nodes."""

    starts: dict[Unit, set[int]]
    moves: dict[Unit, set[int]]
    cleared: set[int]

    @property
    def moved(self) -> frozenset[Unit]:
        return frozenset(self.moves)


def propose(choices: Sequence[Choice], packer: Packer, occupancy: Occupancy) -> Proposal | None:
    """Call it with the choices made in the store. None if pods would have to swap places at once."""
    proposal = Proposal({}, {}, {choice.row for choice in choices if choice.victims})
    free, unordered = occupancy.free.copy(), dict[Unit, list[Choice]]()
    for choice in choices:
        free[choice.row] += packer.size(choice.pod)
        if choice.unit in occupancy.lifted:
            free[occupancy.row_of(choice.pod)] -= packer.size(choice.pod)
            unordered.setdefault(choice.unit, []).append(choice)
        else:
            proposal.starts.setdefault(choice.unit, set()).add(choice.row)
    while unordered:
        for unit, its_choices in unordered.items():
            after = free.copy()
            for choice in its_choices:
                after[occupancy.row_of(choice.pod)] += packer.size(choice.pod)
                after[choice.row] -= packer.size(choice.pod)
            # Sizes leave devices out, so a pod also waits for those that make room for it.
            is_next = not any(victim in unordered for choice in its_choices for victim in choice.victims)
            if is_next and all((after[choice.row] >= 0).all() for choice in its_choices):
                free, proposal.moves[unit] = after, {choice.row for choice in unordered.pop(unit)}
                break
        else:
            return None
    return proposal
