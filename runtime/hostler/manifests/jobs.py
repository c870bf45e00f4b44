"""Which of the input's jobs get pods.

A job gets all of them or none. One that has pods already gets none, and is not checked if they may not be the
pods that it asks for: they are too few, or it is typed and they come from another spec.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import msgspec
from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests.job_kinds import JobKind
from hostler.manifests.job_pods import JobPods
from hostler.manifests.pod_makers import has_ended
from hostler.manifests.problems import FieldError, printable
from hostler.manifests.unchecked import Lineage, Skipped
from hostler.manifests.versions import group_of
from hostler.objects import Object, Pod
from hostler.workloads.metadata import generated_name
from hostler.workloads.queued_jobs import waits_for_kueue

_CHANGED = "it has pods already, and a change to them is not checked"


@dataclass(frozen=True)
class JobPlan:
    """The `pods` to make for a job, if any, and what to say of it."""

    job: Skipped
    pods: JobPods | None = None
    warnings: Sequence[str] = ()
    is_checked: bool = True


def plan_jobs(
    custom: Sequence[Skipped], table: Mapping[tuple[str, str], JobKind], objects: Iterable[Object]
) -> dict[int, JobPlan]:
    """By position in `custom`. Of jobs with one name, the last counts. Raises InputError for a typed one."""
    jobs = {at: each for at, each in enumerate(custom) if (each.group, each.kind) in table}
    if not jobs:
        return {}
    present, plans = _Present(custom, list(objects), table), {}
    jobs = {at: _named(job, at, present) for at, job in jobs.items()}
    dumped = {(job.group, job.name): job for job in jobs.values() if job.metadata.uid}
    for address, at in {(job.group, job.name): at for at, job in jobs.items()}.items():
        job, stored = jobs[at], dumped.get(address)
        job = stored if stored and stored.spec == job.spec else job
        if stored and job is not stored and present.has_pods(stored):
            plans[at] = JobPlan(job, None, [_CHANGED], False)
            continue
        try:
            plans[at] = _plan(job, table[job.group, job.kind], present)
        except FieldError as error:
            if not job.metadata.uid:
                raise error.about(f"{job.place}: {job}") from None
            warning = f"its pods cannot be worked out: {error.about('')}"
            plans[at] = JobPlan(job) if present.has_pods(job) else JobPlan(job, None, [warning], False)
    return plans


def _plan(job: Skipped, row: JobKind, present: "_Present") -> JobPlan:
    is_typed = not job.metadata.uid
    if has_ended(job.spec, job.status) or job.metadata.deletion_timestamp or present.has_makers(job):
        return JobPlan(job)
    pods = JobPods(job, row, uid := job.metadata.uid or _uid_for(job))
    if pods.is_suspended and not (is_typed and waits_for_kueue(job.metadata)):
        state = "waits for Kueue to admit it" if waits_for_kueue(job.metadata) else "is suspended"
        return JobPlan(job, warnings=[f"it {state}, so it makes no pods"])
    found = present.count(
        job, {key: value for key, value in pods.labels.items() if row.labels[key] == "{job}"}
    )
    if not found and pods.lacking:
        return JobPlan(job, None, [f"it has no {pods.lacking}, so its pods cannot be worked out"], False)
    if not found:
        warnings = [f"{printable(path)} is not followed" for path in pods.unchecked]
        return JobPlan(job, pods, [*warnings, *(pods.misspellings() if is_typed else ())], not warnings)
    if is_typed and uid not in present.owner_uids:
        return JobPlan(job, None, [_CHANGED], False)
    if found < pods.count:
        return JobPlan(
            job, None, [f"it has {found} of its {pods.count} pods, and the rest are not made"], False
        )
    return JobPlan(job)


class _Present:
    """The pods that jobs have in the input. A dump may lack the objects between the two, so labels count."""

    def __init__(
        self, custom: Sequence[Skipped], objects: list[Object], table: Mapping[tuple[str, str], JobKind]
    ) -> None:
        self._lineage = Lineage(custom, objects)
        jobs = (each for each in custom if (each.group, each.kind) in table)
        self._job_owners = {owner.uid for job in jobs for owner in job.metadata.owner_references}
        keys = {key for row in table.values() for key, value in row.labels.items() if value == "{job}"}
        self._counts, self.owner_uids = Counter[tuple[str, str, str]](), set[str]()
        for meta in (obj.metadata for obj in objects if isinstance(obj, Pod)):
            marks = [(key, meta.labels[key]) for key in keys.intersection(meta.labels)]
            if (owner := meta.controller) and "." in owner.api_version:
                marks.append((f"{group_of(owner.api_version)} {owner.kind}", owner.name))
                self.owner_uids.add(owner.uid)
            self._counts.update((meta.namespace or "default", *mark) for mark in marks)

    def has_makers(self, job: Skipped) -> bool:
        """Whether a dumped job owns workloads or other jobs, which make the pods that they lack."""
        uid = job.metadata.uid
        return bool(uid) and (uid in self._job_owners or self._lineage.has_workloads(job))

    def has_pods(self, job: Skipped) -> bool:
        return self.has_makers(job) or self.count(job, {}) > 0

    def count(self, job: Skipped, labels: Mapping[str, str]) -> int:
        _, namespace, name = job.name
        marks = (f"{job.group} {job.kind}", name), *labels.items()
        return max(self._lineage.pod_count(job) or 0, *(self._counts[namespace, *each] for each in marks))


def _named(job: Skipped, position: int, present: _Present) -> Skipped:
    """One with only a ``generateName`` is a new job, whatever pods there are."""
    meta = job.metadata
    if job.fault:
        raise InputError(f"{job.place}: {job}: {job.fault}")
    if meta.name:
        return job
    if not meta.generate_name:
        raise FieldError("metadata.name", "missing").about(f"{job.place}: {printable(job.kind)}")
    names = (generated_name(meta.generate_name, f"{position} {attempt}") for attempt in count())
    named = (replace(job, metadata=replace(meta, name=name)) for name in names)
    return next(each for each in named if not present.has_pods(each))


def _uid_for(job: Skipped) -> str:
    """It follows from the spec too, so that saved pods show whether they are this very job's."""
    text = msgspec.json.encode([job.group, job.name, job.metadata.labels, job.spec], order="sorted")
    return hashlib.blake2s(text, digest_size=16).hexdigest()
