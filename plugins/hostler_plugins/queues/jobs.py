"""The waiting jobs, in a line for each queue."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass

from msgspec.structs import replace

from hostler import Handle, PodInfo, PodTemplate, WaitingJob, per_spec
from hostler.objects import seconds_of, to_json
from hostler_plugins.queues.args import QueuesArgs
from hostler_plugins.queues.catalog import Catalog, Membership
from hostler_plugins.queues.charges import Ledger, sources_of
from hostler_plugins.queues.demands import Option, options_of, uncovered
from hostler_plugins.queues.time_limits import limit_of
from hostler_plugins.queues.tree import Queue, is_device

_HEAD_START_S = 86_400.0
"""Added to every wait, so that of two jobs that have just come, the shorter goes first."""
_ASSUMED_LIMIT_S = 7 * 86_400.0
"""What the order takes a job with no limit to need, so that it moves up too."""

Requests = tuple[tuple[str, int], ...]


@dataclass(eq=False, slots=True)
class Job:
    """`needed` of its pods must start together, and `sizes` and `options` are the least that those ask for:
    the requests of some members with their number, and the demand on each choice of flavors.

    `unlike_pods` has a pod for each set of selectors and tolerations. Jobs with the same `node_needs` have
    room on the same nodes, and those of one `shape` also agree on their queue, priority and demands. While a
    job is tried on one option alone, that is `chosen`.
    """

    waiting: WaitingJob
    queue: Queue | None
    problem: str
    priority: int
    created_s: float
    limit_s: float
    needed: int
    sizes: list[tuple[PodInfo, Requests, int]]
    options: Sequence[Option]
    unlike_pods: list[PodInfo]
    node_needs: Hashable
    shape: int
    chosen: int | None = None

    def __str__(self) -> str:
        pods = self.waiting.pods
        return f"pod {pods[0].key}" if self.waiting.name == pods[0].uid else f"gang {self.waiting.name}"

    @property
    def is_complete(self) -> bool:
        return self.needed <= len(self.waiting.pods)

    @property
    def can_block(self) -> bool:
        """Whether others should ever wait for it. They need not for a running gang's extra members."""
        return self.needed > 0 and self.is_complete and not self.problem


@per_spec
def node_rules(pod: PodTemplate) -> bytes:
    """Equal for pods to which the same nodes are open."""
    return to_json((pod.spec.node_selector, pod.spec.affinity.node_affinity.required, pod.spec.tolerations))


def largest_of(pods: Sequence[PodInfo], ledger: Ledger) -> Mapping[str, int]:
    """The amounts of the member that asks for most devices, or else for most CPU."""

    def size(amounts: Mapping[str, int]) -> tuple[int, int]:
        return sum(amount for name, amount in amounts.items() if is_device(name)), amounts.get("cpu", 0)

    return max(map(ledger.amounts, pods), key=size)


class Lines:
    """Jobs in no queue are in the line of None."""

    def __init__(self, handle: Handle, args: QueuesArgs, ledger: Ledger) -> None:
        self._handle, self._args, self._ledger = handle, args, ledger
        self._catalog: Catalog | None = None
        self._by_source: dict[str, set[WaitingJob]] = {}
        ledger.awaited_sources = self._by_source
        self._shapes: dict[Hashable, int] = {}
        self._places: dict[Queue | None, dict[Job, int]] = {}
        self._unsorted, self._sorted_at = set[Queue | None](), -math.inf
        self.jobs: dict[WaitingJob, Job] = {}
        self.by_uid: dict[str, Job] = {}
        self.lines: defaultdict[Queue | None, dict[Job, None]] = defaultdict(dict)

    def update(self, waiting: Set[WaitingJob], now_s: float) -> list[Job]:
        """Returns the jobs that are new, or that have changed."""
        ledger, outdated = self._ledger, self.jobs.keys() - waiting
        if ledger.catalog is not self._catalog or len(self._shapes) > 2 * len(self.jobs) + 1024:
            self._catalog, self._shapes, outdated = ledger.catalog, {}, set(self.jobs)
        for key in ledger.changed_sources:
            outdated.update(self._by_source.get(key, ()))
        ledger.changed_sources.clear()
        for each in outdated:
            self.remove(self.jobs[each])
        added = [self._add(each, now_s) for each in sorted(waiting - self.jobs.keys(), key=lambda j: j.turn)]
        if self._args.order != "fifo" and now_s >= self._sorted_at + 1:
            self._unsorted, self._sorted_at = set(self.lines), now_s
        for queue in self._unsorted & self.lines.keys():
            self._sort(queue)
        self._unsorted = set()
        return added

    def order(self, job: Job) -> tuple[int, float, float, int]:
        ratio = 0.0
        if self._args.order != "fifo" and not self.is_strict(job.queue):
            waited_s = max(self._sorted_at - job.created_s, 0) + _HEAD_START_S
            ratio = waited_s / (_ASSUMED_LIMIT_S if job.limit_s == math.inf else job.limit_s)
        return -job.priority, -ratio, job.created_s, job.waiting.turn

    def _sort(self, queue: Queue | None) -> None:
        self.lines[queue] = dict.fromkeys(sorted(self.lines[queue], key=self.order))
        self._places.pop(queue, None)

    def place(self, job: Job) -> int:
        """From 1."""
        if job.queue not in self._places:
            self._places[job.queue] = {each: n for n, each in enumerate(self.lines[job.queue], 1)}
        return self._places[job.queue][job]

    def is_strict(self, queue: Queue | None) -> bool:
        return self._args.strict or bool(queue and queue.is_strict)

    def blocker(self, pod: PodInfo, queue: Queue | None) -> Job | None:
        """The job that this pod may not pass. A pod that is in no line yet would join at the back."""
        if not self.is_strict(queue):
            return None
        own, priority = self.by_uid.get(pod.uid), self._ledger.priority(pod)
        for job in self.lines.get(queue, ()):
            if job is own or job.priority < priority:
                break
            if job.can_block:
                return job
        return None

    def remove(self, job: Job) -> None:
        del self.jobs[job.waiting], self.lines[job.queue][job]
        if not self.lines[job.queue]:
            del self.lines[job.queue]
        self._places.pop(job.queue, None)
        for pod in job.waiting.pods:
            self.by_uid.pop(pod.uid, None)
        for key in {key for pod in job.waiting.pods for key in sources_of(pod)}:
            self._by_source[key].remove(job.waiting)
            if not self._by_source[key]:
                del self._by_source[key]

    def _add(self, waiting: WaitingJob, now_s: float) -> Job:
        job = self.jobs[waiting] = self._describe(waiting, now_s)
        self.lines[job.queue][job] = None
        self._unsorted.add(job.queue)
        for pod in waiting.pods:
            self.by_uid[pod.uid] = job
            for key in sources_of(pod):
                self._by_source.setdefault(key, set()).add(waiting)
        return job

    def _describe(self, waiting: WaitingJob, now_s: float) -> Job:
        handle, ledger = self._handle, self._ledger
        pods = [pod.under(handle.features) for pod in waiting.pods]
        member, needed = ledger.catalog.membership(pods[0].template), len(pods)
        for plugin in handle.plugins("members_needed", at="group") if waiting.name != pods[0].uid else ():
            needed = plugin.members_needed(pods)
        queue, count = member.waits_in, min(max(needed, 1), len(pods))
        sizes, unlike = self._sizes(pods, count), {node_rules(pod.template): pod for pod in pods}
        options = _options(pods, count, queue, ledger) if queue else [Option({})]
        priority = max(map(member.priority_of, pods))
        created = min(pod.pod.metadata.creation_timestamp for pod in pods)
        needs = *(size[1:] for size in sizes), *unlike, *(each.selector for each in options)
        likeness = queue, priority, needs, *(tuple(each.demand.items()) for each in options)
        return Job(
            waiting,
            queue,
            problem_of(pods[0], member, ledger),
            priority,
            seconds_of(created) if created else now_s,
            max(limit_of(handle.snapshot, pod) for pod in pods),
            needed,
            sizes,
            options,
            list(unlike.values()),
            needs,
            self._shapes.setdefault(likeness, len(self._shapes)),
        )

    def _sizes(self, pods: Sequence[PodInfo], count: int) -> list[tuple[PodInfo, Requests, int]]:
        fits = self._handle.plugins("checked_requests", at="filter")
        alike: dict[Requests, list[PodInfo]] = {}
        for pod in pods:
            requests = tuple(
                each for fit in fits for each in (*fit.checked_requests(pod.template), ("pods", 1))
            )
            alike.setdefault(requests, []).append(pod)
        if count == len(pods):
            return [(same[0], requests, len(same)) for requests, same in alike.items()]
        return [(pods[0], tuple(_least([dict(each) for each in alike]).items()), count)]


def problem_of(pod: PodInfo, member: Membership, ledger: Ledger) -> str:
    """Why its queue will not take the pod, however much is free."""
    if not member.problem and (queue := member.waits_in) and (name := uncovered(queue, ledger.amounts(pod))):
        return f"{queue} has no quota for {name}"
    return member.problem


def _least(amounts: Sequence[Mapping[str, int]]) -> dict[str, int]:
    return {name: least for name in amounts[0] if (least := min(each.get(name, 0) for each in amounts))}


def _options(pods: Sequence[PodInfo], count: int, queue: Queue, ledger: Ledger) -> Sequence[Option]:
    """The largest members share a flavor. Others count only where they have no choice of one."""
    if len(pods) == 1:
        return ledger.options(pods[0], queue)
    others = Counter[tuple[str, str]]()
    if count < len(pods):
        amounts: Mapping[str, int] = _least([ledger.amounts(pod) for pod in pods])
    else:
        amounts = largest_of(pods, ledger)
        for pod in (pod for pod in pods if ledger.amounts(pod) != amounts):
            count -= 1
            if len(own := ledger.options(pod, queue)) == 1:
                others.update(own[0].demand)
    tolerations = tuple(dict.fromkeys(each for pod in pods for each in pod.spec.tolerations))
    return [
        replace(each, demand=others + Counter({key: count * amount for key, amount in each.demand.items()}))
        for each in options_of(queue, amounts, tolerations)
    ]
