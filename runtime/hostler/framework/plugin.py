"""The base class of plugins, and the extension points.

A plugin defines the methods that it needs, in the order of one pod's way:

===========  ============================================  ===============================================
point        method                                        returns
===========  ============================================  ===============================================
pre_enqueue  pre_enqueue(pod)                              Status
queue_sort   sort_key(pod)                                 a key; the lowest goes first
dispatch     dispatch_jobs(backlog)                        nothing
             describe_wait(pod)                            a sentence for a pending pod's message
             queue_use()                                   a list of QueueUse, for the metrics
group        group_of(template)                            the group's name, or None
             place_group(pods, trial)                      Status
pre_filter   pre_filter(pod)                               Status, or the set of node names worth trying
             add_pod(pod, other, node), remove_pod(...)    nothing
filter       filter(pod, node)                             Status
             filter_nodes(pod, nodes)                      {Status: mask of the nodes that it rejects}
post_filter  post_filter(pod, diagnosis)                   Nomination or Status
pre_score    pre_score(pod, nodes), or pre_score(pod)      Status
score        score(pod, node)                              a whole number
             score_nodes(pod, nodes)                       an integer array, or one number for all
             normalize_score(pod, scores)                  an integer array, 0 to 100
reserve      hold(pod, node)                               objects as they will be once the pod is bound
             reserve(pod, node_name)                       Status
             unreserve(pod, node_name)                     nothing
permit       permit(pod, node_name)                        Status
pre_bind     pre_bind(pod, node_name)                      Status
bind         bind(pod, node_name)                          Status
post_bind    post_bind(pod, node_name)                     nothing
===========  ============================================  ===============================================

From ``pre_filter`` on, a method may take a last parameter called ``state``, the `CycleState`. It may be
``async`` or `blocking` unless it is in `SYNCHRONOUS`. A plugin with both forms of a filter or score must
give the same answers in both: the engine uses the array form for many nodes, and the other for a few.
``hold`` must change nothing, because it also runs on forks. ``unreserve`` may be called without ``reserve``.
A `Scheduler` calls ``close()`` when it stops or reloads; pods already on their way still finish afterwards.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, get_type_hints

import msgspec

from hostler.framework.events import Change, Event
from hostler.framework.handle import Handle
from hostler.framework.status import Status
from hostler.objects import Object
from hostler.snapshot.counts import PodQuery
from hostler.snapshot.pod_info import PodTemplate
from hostler.snapshot.table import Mask

if TYPE_CHECKING:
    from hostler.framework.signatures import ExtensionPoints
else:
    ExtensionPoints = object

F = TypeVar("F", bound=Callable[..., Any])

MAX_SCORE = 100
"""The highest score that a plugin can give, before its weight."""

Rejections = Mapping[Status, Mask]
"""For each reason, the nodes that it rules out. A node may have several."""

POINTS = {
    "pre_enqueue": ("pre_enqueue",),
    "queue_sort": ("sort_key",),
    "dispatch": ("dispatch_jobs",),
    "group": ("place_group",),
    "pre_filter": ("pre_filter",),
    "filter": ("filter", "filter_nodes"),
    "post_filter": ("post_filter",),
    "pre_score": ("pre_score",),
    "score": ("score", "score_nodes"),
    "reserve": ("hold", "reserve", "unreserve"),
    "permit": ("permit",),
    "pre_bind": ("pre_bind",),
    "bind": ("bind",),
    "post_bind": ("post_bind",),
}
"""Each extension point, and the methods of which a plugin needs one to take part in it."""

POINT_OF = {
    **{method: point for point, methods in POINTS.items() for method in methods},
    "describe_wait": "dispatch",
    "queue_use": "dispatch",
    "group_of": "group",
    "add_pod": "pre_filter",
    "remove_pod": "pre_filter",
    "normalize_score": "score",
}
"""The extension point that each method belongs to."""

SYNCHRONOUS = (
    "pre_enqueue",
    "sort_key",
    "describe_wait",
    "queue_use",
    "group_of",
    "add_pod",
    "remove_pod",
    "normalize_score",
    "hold",
)

ROW = "<row>"
"""For `Depends.reach`: a change on one node alters only that node's answer."""
EVERY_NODE = "<every node>"
"""For `Depends.reach`: a change on one node can alter the answer for any."""


class Depends(msgspec.Struct, frozen=True, kw_only=True):
    """What a plugin's cached answers depend on, besides Node objects and their ResourceSlices.

    With `pods`, a node's answers expire when one of its pods is added, is removed, starts terminating or
    changes its template. All answers expire when an object of one of the `kinds` changes. `reach` says which
    nodes a change on one node affects: `ROW`, `EVERY_NODE`, or those that share the topology label of that
    name.
    """

    pods: bool = True
    kinds: tuple[type[Object], ...] = ()
    reach: str = ROW


class NoArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The arguments of a plugin that takes none."""


class Plugin(ExtensionPoints):
    """Subclass it, with a method for each extension point that you need.

    Annotate ``args`` with a msgspec Struct, and the profile's arguments arrive checked against it.
    """

    args: Any

    depends: ClassVar[Depends | None] = None
    """Set this, and define `signature`, to have filter and score answers cached."""

    watches: ClassVar[tuple[type[Object], ...]] = ()
    """The kinds, other than nodes and pods, that it reads from the snapshot. Others look empty there."""

    wakes_on: ClassVar[Collection[Event | type[Object]] | None] = None
    """The events after which a pod that it rejected may fit. None means any."""

    timeout_s: float | None = None
    """The deadline of each async or blocking call, if not the profile's."""

    def __init__(self, args: Any, handle: Handle) -> None:
        self.args = args
        self.handle = handle

    @classmethod
    @lru_cache
    def args_type(cls) -> Any:
        declared = get_type_hints(cls)["args"]
        return NoArgs if declared is Any else declared

    @classmethod
    def idle_at(cls, args: Any) -> Collection[str]:
        """The extension points at which, with these arguments, it has nothing to do and is left out."""
        return ()

    @classmethod
    def optional_at(cls, args: Any) -> Collection[str]:
        """The extension points at which its errors are ignored, unless the profile has an ``on_error``."""
        return ()

    def warm_up(self) -> None:
        """Build columns and indexes now, so that the first pod need not wait for that.

        A running scheduler calls it once the cluster has been listed. It may never be called.
        """

    def applies(self, pod: PodTemplate) -> bool:
        """False leaves the plugin out for all such pods, from ``pre_filter`` to ``post_bind``, at no cost."""
        return True

    def signature(self, pod: PodTemplate) -> object:
        """All that its filter, score and ``normalize_score`` read of the pod, as plain data.

        Pods that agree on it share answers. None means that this pod's answers are not cached.
        """
        return None

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        """Whether one of the events in `wakes_on` is worth another try. Do not read the snapshot here."""
        return True

    def related_pods(self, pod: PodTemplate) -> Collection[PodQuery] | None:
        """The pods that this pod's rules refer to, by selector and namespace. None means any pod.

        `could_help` is then called for another pod only if that pod is related to this one. It is also called
        if the other pod has left or changed, and its own rules referred to this one. A nominated pod that is
        related in neither direction is assumed not to change the plugin's verdict. Do not read the snapshot
        here.
        """
        return None

    def related_keys(self, pod: PodTemplate) -> Collection[Hashable] | None:
        """Keys for the objects that caused this pod's rejection, such as its claims. None means any.

        `could_help` is then called for a change only if its `changed_keys` include one of these keys.
        """
        return None

    def changed_keys(self, change: Change) -> Collection[Hashable] | None:
        """The keys that this change affects, to match against `related_keys`. None means every pod."""
        return None


def blocking(method: F) -> F:
    """Mark a method that blocks. It runs in a worker thread, under a deadline, on a copy of the nodes."""
    method.__dict__["blocking"] = True
    return method


def by_range(method: F) -> F:
    """Mark a ``normalize_score`` whose result for a node follows from that node's score, the lowest and the
    highest. The engine can then tell the best node without asking per-node filters about all."""
    method.__dict__["by_range"] = True
    return method


def by_usage(method: F) -> F:
    """Mark a cached ``filter`` or ``score`` that reads nothing of a node but its amounts: `allocatable`,
    `requested`, `requested_or_default` and `free`. Nodes that agree on those then share an answer."""
    method.__dict__["by_usage"] = True
    return method
