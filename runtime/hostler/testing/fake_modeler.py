"""A stand-in for the modeler, for testing the code that calls one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from hostler.objects import Pod, Selector

_AnySelector = Selector | Mapping[str, str] | str
_Pods = list[Pod]


@dataclass(kw_only=True)
class FakeModeler:
    """It keeps no state. Each operation calls its callback, if it has one, and otherwise does nothing."""

    on_assume: Callable[[Pod], object] | None = None
    on_forget: Callable[[Pod], object] | None = None
    on_forget_by_key: Callable[[str], object] | None = None
    on_list: Callable[[_AnySelector], _Pods] | None = None
    on_observe: Callable[[Pod], object] | None = None
    on_delete: Callable[[Pod], object] | None = None

    def assume(self, pod: Pod, now: float | None = None) -> None:
        if self.on_assume:
            self.on_assume(pod)

    def forget(self, pod: Pod) -> None:
        if self.on_forget:
            self.on_forget(pod)

    def forget_by_key(self, key: str) -> None:
        if self.on_forget_by_key:
            self.on_forget_by_key(key)

    def list(self, selector: _AnySelector = "") -> _Pods:
        return self.on_list(selector) if self.on_list else []

    def observe(self, pod: Pod) -> None:
        if self.on_observe:
            self.on_observe(pod)

    def delete(self, pod: Pod) -> None:
        if self.on_delete:
            self.on_delete(pod)
