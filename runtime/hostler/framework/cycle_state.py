"""The cycle's state, and its typed keys."""

import copy
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class StateKey(Generic[T]):
    """Names a value of type T: ``CHOICE = StateKey[Choice]("my choice")``. Keys compare by identity."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"StateKey({self.name!r})"


class StateNotFound(LookupError):
    """Nothing was written under that key in this cycle."""


class CycleState:
    """Data that plugins share during one pod's attempt. ``key in state`` says whether a value is there.

    `skip_filters` and `skip_scores` hold the names of plugins to leave out. `dry_run` is true when the answer
    is only looked at, as in ``explain``, so nothing may be written to the cluster. `on_trial` is true in a
    `Trial`, where the node's pods are not those that the cluster has. While `record_timings` is true, each
    call of a plugin adds (plugin, method, seconds) to `timings`.
    """

    __slots__ = ("_values", "dry_run", "on_trial", "record_timings", "skip_filters", "skip_scores", "timings")

    def __init__(self, *, record_timings: bool = False, dry_run: bool = False) -> None:
        self._values: dict[StateKey[Any], Any] = {}
        self.record_timings, self.dry_run = record_timings, dry_run
        self.on_trial = False
        self.skip_filters: set[str] = set()
        self.skip_scores: set[str] = set()
        self.timings: list[tuple[str, str, float]] = []

    def read(self, key: StateKey[T]) -> T:
        """Raises `StateNotFound`."""
        try:
            value: T = self._values[key]
        except KeyError:
            raise StateNotFound(f"this cycle has no {key.name!r}") from None
        return value

    def write(self, key: StateKey[T], value: T) -> None:
        self._values[key] = value

    def delete(self, key: StateKey[Any]) -> None:
        """A missing key is no error."""
        self._values.pop(key, None)

    def __contains__(self, key: StateKey[Any]) -> bool:
        return key in self._values

    def clone(self) -> "CycleState":
        """An independent state. Each value is asked to ``clone()`` itself. One with no such method is copied
        shallowly, or shared if it cannot be copied either, as a lock or ``pod.labels`` cannot."""
        twin = CycleState(record_timings=self.record_timings, dry_run=self.dry_run)
        twin.on_trial = self.on_trial
        twin.skip_filters, twin.skip_scores = set(self.skip_filters), set(self.skip_scores)
        for key, value in self._values.items():
            try:
                twin._values[key] = value.clone() if hasattr(value, "clone") else _copied(value)
            except Exception as error:
                raise RuntimeError(f"the value under {key.name!r} failed to clone: {error!r}") from error
        return twin


def _copied(value: T) -> T:
    try:
        return copy.copy(value)
    except TypeError:
        return value
