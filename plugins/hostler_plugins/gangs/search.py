"""Where a gang goes: first to room that is free, and only then to room that evictions would make."""

from collections.abc import Mapping, Sequence
from itertools import islice

from hostler import GroupTrial, Handle, Mask, PodInfo, PodTemplate

from .arrangement import Arrangement, Arranger
from .declarations import Rules
from .evictions import Evictions
from .layouts import Layout, Layouts
from .packing import Packing
from .room import Room, shapes_of

_WORK = 2048
"""About so many placements are spent on getting more members in, and as many on packing."""
_MAX_HOPELESS_TRIES, _MAX_HOPELESS_MEMBERS = 4, 16


class Search:
    """For the waiting `pods`, of which `needed` must be placed. `masks` confine some templates.

    It reads the snapshot when it is made, so the trial must be clear then.
    """

    def __init__(
        self,
        handle: Handle,
        trial: GroupTrial,
        pods: Sequence[PodInfo],
        masks: Mapping[PodTemplate, Mask],
        rules: Rules,
        running: Sequence[PodInfo],
        needed: int,
    ) -> None:
        self._handle, self._needed, self._size = handle, needed, len(pods)
        self._shapes = shapes = shapes_of(handle, pods, masks)
        self._room = Room.of(handle, shapes)
        self._arranger = Arranger(handle.snapshot, trial, pods, shapes, self._room)
        self.layouts = Layouts(handle.snapshot, shapes, rules, running)
        self._best: Arrangement | None = None
        self._packing_work = 0

    @property
    def count(self) -> int:
        """The most members that fitted."""
        return len(self._best.rows) if self._best else 0

    async def in_free_room(self, least: int) -> bool:
        """Whether at least so many fit. If so, the trial holds as many as could be placed."""
        layouts, arranger, until = self.layouts, self._arranger, 0
        for layout in layouts.best_first(self._room, least):
            await self._arrange(layout)
            if self.count >= least:
                layouts.least, until = self.count + 1, until or arranger.work + _WORK
                if self.count == self._size or arranger.work > until:
                    break
        return self.count >= least and await self.restore()

    async def restore(self, *, anew: bool = False) -> bool:
        """Have the trial hold the best arrangement, `anew` if another search has used it since."""
        assert self._best
        if anew:
            self._arranger.start()
        self._best = await self._arranger.restore(self._best)
        return self.count >= self._needed

    async def _arrange(self, layout: Layout) -> None:
        arranger, least = self._arranger, self.layouts.least
        for order in arranger.orders(layout):
            self._note(await arranger.place(layout, order, least))
            if self.count >= layout.holds:
                return
        for target in sorted({layout.holds, (layout.holds + least) // 2, least}, reverse=True):
            if self._shapes[1:] and self.count < target and self._packing_work < _WORK:
                before = arranger.work
                self._note(await Packing(arranger, layout, target).search())
                self._packing_work += arranger.work - before

    def _note(self, tried: Arrangement | None) -> None:
        if tried and (self._best is None or len(tried.rows) > self.count):
            self._best = tried

    async def by_eviction(self) -> bool:
        evictions = Evictions(self._handle, self._arranger, self.layouts, self._needed)
        if await evictions.make_room():
            return True
        self._note(evictions.closest)
        return False

    async def shortfall(self) -> tuple[int, str, str]:
        """How many fit, whether that is "only" or "at most" so many, and why no more.

        Layouts that are plainly too small were not tried. A few are now, unless that would take long.
        """
        for layout in islice(
            self.layouts.best_first(self._room, 0), 0 if self._best else _MAX_HOPELESS_TRIES
        ):
            if self._best and self.count >= layout.holds:
                break
            if layout.holds > _MAX_HOPELESS_MEMBERS:
                resource = self._room.scarcest(self._shapes)
                why = f"too little {resource} is free" if resource else "too few nodes suit them"
                self.layouts.has_skipped = True
                return layout.holds, "at most", why
            self._note(await self._arranger.place(layout, next(self._arranger.orders(layout)), self._needed))
        return self.count, "only", self._best.refusal if self._best else "no node has room"
