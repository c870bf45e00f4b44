"""The types of the extension points, against which a type checker holds a plugin's methods.

`Plugin` inherits them only while types are checked. At run time, having a method is what makes a plugin take
part in a point. ``state`` is a keyword here so that its name is checked, since the engine goes by that.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from typing import Any, Protocol, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from hostler.framework.backlog import Backlog, QueueUse
from hostler.framework.cycle_state import CycleState
from hostler.framework.handle import Diagnosis, GroupTrial, Nomination
from hostler.framework.status import Status
from hostler.objects import Object
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.snapshot.table import Ints, Mask

A = TypeVar("A", contravariant=True)
B = TypeVar("B", contravariant=True)
C = TypeVar("C", contravariant=True)
R = TypeVar("R", covariant=True)


class _OneAndState(Protocol[A, R]):
    def __call__(self, a: A, /, *, state: CycleState) -> R: ...


class _TwoAndState(Protocol[A, B, R]):
    def __call__(self, a: A, b: B, /, *, state: CycleState) -> R: ...


class _ThreeAndState(Protocol[A, B, C, R]):
    def __call__(self, a: A, b: B, c: C, /, *, state: CycleState) -> R: ...


_One: TypeAlias = Callable[[A], R] | _OneAndState[A, R]
_Two: TypeAlias = Callable[[A, B], R] | _TwoAndState[A, B, R]
_Three: TypeAlias = Callable[[A, B, C], R] | _ThreeAndState[A, B, C, R]
_MayWait: TypeAlias = R | Awaitable[R]
_Verdict: TypeAlias = _MayWait[Status | None]
_Scores: TypeAlias = NDArray[np.integer[Any] | np.bool_]


class ExtensionPoints:
    pre_enqueue: _One[PodInfo, Status | None]
    sort_key: _One[PodInfo, object]
    dispatch_jobs: _One[Backlog, Awaitable[None]]
    describe_wait: _One[PodInfo, str]
    queue_use: Callable[[], Sequence[QueueUse]]
    group_of: _One[PodTemplate, str | None]
    place_group: _Two[list[PodInfo], GroupTrial, _Verdict]
    pre_filter: _One[PodInfo, _MayWait[Status | Set[str] | None]]
    add_pod: _Three[PodInfo, PodInfo, NodeView, object]
    remove_pod: _Three[PodInfo, PodInfo, NodeView, object]
    filter: _Two[PodInfo, NodeView, _Verdict]
    filter_nodes: _Two[PodInfo, Nodes, _MayWait[Mapping[Status, Mask] | None]]
    post_filter: _Two[PodInfo, Diagnosis, _MayWait[Nomination | Status | None]]
    pre_score: _Two[PodInfo, Nodes, _Verdict] | _One[PodInfo, _Verdict]
    score: _Two[PodInfo, NodeView, _MayWait[SupportsIndex]]
    score_nodes: _Two[PodInfo, Nodes, _MayWait[_Scores | int]]
    normalize_score: _Two[PodInfo, Ints, _Scores]
    hold: _Two[PodInfo, NodeView, Sequence[Object] | None]
    reserve: _Two[PodInfo, str, _Verdict]
    unreserve: _Two[PodInfo, str, object]
    permit: _Two[PodInfo, str, _Verdict]
    pre_bind: _Two[PodInfo, str, _Verdict]
    bind: _Two[PodInfo, str, _Verdict]
    post_bind: _Two[PodInfo, str, object]
    close: Callable[[], object]
