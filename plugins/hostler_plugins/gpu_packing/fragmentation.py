"""How much of a node's free GPU is likely to stay unused, if pods keep coming as they have.

A node's waste is the sum of three amounts, each in thousandths of a GPU:

- leftovers: on each GPU, what stays unfilled after it has been filled with requests drawn from the mix;
- starved: the rest of its GPU, as far as its free CPU or memory is too little to feed it;
- too few: its whole GPUs, as far as the mix asks for more than that many at once.

A placement costs the rise in waste, plus a toll for taking a model that other pods need more.
"""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from hostler import Ints
from hostler_plugins.gpu_packing.gpus import Floats, Room
from hostler_plugins.gpu_packing.requests import WHOLE, GpuRequest, Model

# The last three are guesses about pods to come, and so count for less than a leftover does.
_STARVED_WEIGHT = 0.6
_TOO_FEW_WEIGHT = 0.1
_TOLL_WEIGHT = 0.05
_RARE = 0.01
"""A gap that fits this share of the requests has an even chance of getting one."""
_UNSEEN_WHOLE_GPU, _ENOUGH_WHOLE_GPUS = 15, 0.25
_UNSEEN_WHOLE_NODE, _ENOUGH_MULTI_GPU = 400, 0.02
"""What it costs to start on an untouched GPU, or node, if no request of the mix needs one. The cost fades
out as such requests reach that share, since the waste then counts them."""
_SMALLEST = 10
"""Smaller requests count as this size, which bounds the steps in working out leftovers."""


class Sample(msgspec.Struct, frozen=True):
    """Each kind of ask with its weight and the models that it may use, and what was free of each model."""

    kinds: Sequence[tuple[GpuRequest, int, frozenset[Model]]]
    free_milli: Mapping[Model, int]


class Fragmentation:
    """`leftovers[m, f]` is what is expected to stay unfilled of a GPU of `models[m]` that has `f` free."""

    def __init__(self, sample: Sample, models: tuple[Model, ...]) -> None:
        self.models = models
        kinds = sample.kinds or [(GpuRequest(1, None, 0, 0, b""), 1, frozenset(models))]
        asks = [ask for ask, _, _ in kinds]
        counts = np.array([ask.count for ask in asks], np.float64)
        weights = np.array([weight for _, weight, _ in kinds], np.float64)
        allowed = np.array([[model in usable for model in models] for _, _, usable in kinds])
        by_shares = {ask.shares: ask for ask in asks}
        size_of = {shares: [ask.size(model) for model in models] for shares, ask in by_shares.items()}
        sizes = np.array([size_of[ask.shares] for ask in asks])

        # A kind spreads over its models by their free room. `rates` is how often it comes to one GPU of
        # each, where 1 is all pods spread over all GPUs.
        free = np.array([sample.free_milli.get(model, 0) + WHOLE for model in models], np.float64)
        reach = np.maximum((allowed * free).sum(axis=1), WHOLE)
        rates = allowed * (weights / weights.sum() * free.sum() / reach)[:, None]
        self.leftovers = np.array([_leftovers(*each) for each in zip(sizes.T, rates.T, strict=True)])

        gpu_milli = counts * np.maximum((sizes * allowed * free).sum(axis=1) / reach, 1)
        demand = weights * gpu_milli / (weights * gpu_milli).sum()
        pressure = (allowed * (demand * free.sum() / reach)[:, None]).sum(axis=0)
        self.tolls = _TOLL_WEIGHT * np.log(pressure + _RARE)
        self._cpu = _shortfalls(np.array([ask.cpu_milli for ask in asks], np.float64) / gpu_milli, demand)
        self._memory = _shortfalls(np.array([a.memory_bytes for a in asks], np.float64) / gpu_milli, demand)
        self._counts = np.unique(counts)
        self._asks_more = np.array([*(demand[counts >= count].sum() for count in self._counts), 0])
        whole_share = weights[(allowed & (sizes == WHOLE)).any(axis=1)].sum() / weights.sum()
        self.opening_cost = _UNSEEN_WHOLE_GPU * max(0, 1 - whole_share / _ENOUGH_WHOLE_GPUS)
        self._idle_node_cost = _UNSEEN_WHOLE_NODE * max(0, 1 - demand[counts > 1].sum() / _ENOUGH_MULTI_GPU)

    def costs(self, ask: GpuRequest, room: Room) -> Floats:
        """For each node, what it costs to put the pod on its best GPUs there."""
        leftovers, first = self.leftovers.ravel(), room.model * (WHOLE + 1)
        of_parts, of_whole = leftovers.take(first + room.parts), leftovers.take(first + WHOLE)
        usable = room.gpu_milli() - of_parts.sum(axis=0) - room.whole * of_whole
        before = self._waste(usable, room.whole, room.cpu_milli, room.memory_bytes)
        costs: Floats = -before
        whole = room.whole
        if ask.count:
            size = room.sizes(ask)
            rest = room.parts - size
            # Where a part is too small, the position is that of some other entry, which goes unused.
            in_part = np.where(rest >= 0, leftovers.take(first + rest) - of_parts, np.inf).min(axis=0)
            in_whole = leftovers.take(first + WHOLE - size) - of_whole
            opens = (in_part == np.inf) | ((in_whole + self.opening_cost < in_part) & (whole > 0))
            rise = ask.count * np.where(opens, in_whole, in_part)
            whole = np.maximum(whole - ask.count * opens, 0)
            usable = usable - ask.count * size - rise
            costs += rise + ask.count * (size * self.tolls.take(room.model) + self.opening_cost * opens)
            costs += self._idle_node_cost * (room.whole == room.installed)
        cpu_milli, memory_bytes = room.cpu_milli - ask.cpu_milli, room.memory_bytes - ask.memory_bytes
        return costs + self._waste(usable, whole, cpu_milli, memory_bytes)

    def _waste(self, usable: Floats, whole: Ints, cpu_milli: Floats, memory_bytes: Floats) -> Floats:
        """All but the leftovers."""
        usable = np.maximum(usable, 1e-6)
        starved = np.maximum(
            np.interp(cpu_milli / usable, *self._cpu), np.interp(memory_bytes / usable, *self._memory)
        )
        too_few = self._asks_more.take(self._counts.searchsorted(whole, "right"))
        waste: Floats = _STARVED_WEIGHT * usable * starved + _TOO_FEW_WEIGHT * WHOLE * whole * too_few
        return waste


def _leftovers(sizes: Ints, rates: Floats) -> Floats:
    """For each amount free: the mean of what stays if no request comes, and after each one that fits."""
    by_size = np.bincount(np.maximum(sizes, _SMALLEST), rates, WHOLE + 1)
    present, fitting = by_size.nonzero()[0], by_size.cumsum()
    padded = np.zeros(2 * WHOLE + 1)  # the first half stands for requests that do not fit, and adds nothing
    step = int(present.min(initial=WHOLE))
    for start in range(0, WHOLE + 1, step):  # no request leads from one amount of a step to another
        free = np.arange(start, min(start + step, WHOLE + 1))
        after = (padded[WHOLE + free[:, None] - present] * by_size[present]).sum(axis=1)
        padded[WHOLE + free] = (_RARE * free + after) / (_RARE + fitting[free])
    return padded[WHOLE:]


def _shortfalls(needs: Floats, demand: Floats) -> tuple[Floats, Floats]:
    """The corners of a curve: with so much of a resource for each GPU, which share would the mix not feed?"""
    order = needs.argsort(kind="stable")
    order = order[needs[order] > 0]
    needs, demand = needs[order], demand[order]
    supplies = np.append(0, needs)
    # With supply s, a kind that needs n > s leaves 1 - s/n unfed. These are the sums over all such kinds.
    hungry, per_supply = (np.append(terms[::-1].cumsum()[::-1], 0) for terms in (demand, demand / needs))
    return supplies, hungry - supplies * per_supply
