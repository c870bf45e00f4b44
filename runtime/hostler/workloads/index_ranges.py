"""Sets of completion indexes, written as in a Job's status: ``1,3-5``."""

import re
from collections.abc import Iterable, Iterator

_RANGE = re.compile("([0-9]{1,10})(?:-([0-9]{1,10}))?")


def with_indexes(text: str, indexes: Iterable[str]) -> str:
    ranges = _ranges(",".join((text, *indexes)))
    return ",".join(str(each[0]) if len(each) == 1 else f"{each[0]}-{each[-1]}" for each in ranges)


def count_of(text: str) -> int:
    return sum(map(len, _ranges(text)))


def gaps(text: str, stop: int) -> Iterator[int]:
    """The indexes below `stop` that are not in the set."""
    start = 0
    for each in *_ranges(text), range(stop, stop):
        yield from range(start, min(each.start, stop))
        start = each.stop


def _ranges(text: str) -> list[range]:
    """Rising, and apart from each other."""
    merged: list[range] = []
    for first, last in sorted((int(first), int(last or first)) for first, last in _RANGE.findall(text)):
        if merged and first <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, last + 1))
        elif first <= last:
            merged.append(range(first, last + 1))
    return merged
