"""The pods that a job's operator would make, and their gang, by the job's row in the table.

All roles are made at once, even those that the operator starts in turn. A pod's controller is the job itself,
even where the operator puts a Job or a StatefulSet between them.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from hostler.manifests import limits
from hostler.manifests.field_paths import Field
from hostler.manifests.gaps import misplaced
from hostler.manifests.job_kinds import PLACEHOLDER, Count, JobKind, Role
from hostler.manifests.problems import FieldError, printable
from hostler.manifests.spelling import unknown_fields
from hostler.manifests.unchecked import Skipped
from hostler.objects import (
    Object,
    ObjectMeta,
    OwnerReference,
    Pod,
    PodTemplateSpec,
    VolcanoPodGroup,
    VolcanoPodGroupSpec,
    gang_reference,
    to_data,
)
from hostler.objects.gang_membership import VOLCANO_GANG
from hostler.workloads.queued_jobs import (
    KAI_QUEUE,
    KUEUE_QUEUE,
    TIME_LIMIT,
    gang_annotations,
    queue_labels,
    topology_annotations,
)

_IN_A_JOB = ".spec.template"


@dataclass(frozen=True)
class _PodSet:
    role: Role
    name: str
    written: Field
    template: PodTemplateSpec
    replicas: int
    indexes: range
    minimum: int | None
    between: list[ObjectMeta]
    """That of a template around its own, such as a Job's."""

    @property
    def count(self) -> int:
        return self.replicas * len(self.indexes)


class JobPods:
    """The job needs a name. `uid` is what its pods know it by. Raises `FieldError`."""

    def __init__(self, job: Skipped, row: JobKind, uid: str) -> None:
        self._row, self._metadata, (_, self._namespace, name) = row, job.metadata, job.name
        self._root = root = Field({"metadata": to_data(job.metadata), "spec": job.spec})
        self._owner = OwnerReference(job.kind, name, job.api_version, uid, True, True)
        self._words = {"job": name, "namespace": self._namespace, "kind": job.kind.lower()}
        self.labels = _filled(row.labels, self._words)
        """What the operator gives to all of its pods."""
        self.is_suspended = root.is_set(row.suspend)
        self.unchecked = [found.path for path in row.unchecked for found in root.find(path) if found.value]
        """The fields that it sets, and that constrain its pods in ways that are not followed."""
        paths = [(role, f"{row.under}.{role.at}".lstrip(".")) for role in row.roles]
        self._sets = [self._pod_set(role, found) for role, path in paths for found in root.find(path)]
        self._read = [f"{path}.{each}" for role, path in paths for each in role.paths]
        self.lacking = "" if self._sets else paths[0][1].removesuffix(".*")
        """Where its first template should be, if it has none."""
        self.count = sum(each.count for each in self._sets)
        self._queue = root.get(row.gang.queue, str) or row.gang.default_queue
        self._minimum = _number(root, row.gang.minimum)
        if self._sets and (self._minimum or 0) > self.count:
            raise FieldError(row.gang.minimum, f"{self._minimum} is more than the job's {self.count} pods")

    def misspellings(self) -> Iterator[str]:
        """Also of marks that are on the job, or on a template of Jobs, and count only on pods."""
        paths = *self._read, self._row.suspend, self._row.gang.minimum, *self._row.gang.when
        misses = dict(miss for each in paths for miss in self._root.near_misses(each))
        for path, meant in misses.items():
            yield f"{printable(path)} is not a field, and is ignored; did you mean {meant!r}?"
        templates = [each.template.metadata for each in self._sets]
        between = [meta for each in self._sets for meta in each.between]
        yield from dict.fromkeys(filter(None, (misplaced(m, templates) for m in (self._metadata, *between))))
        for written in (each.written for each in self._sets):
            for field in unknown_fields(PodTemplateSpec, written.value, f"{written.path}."):
                yield f"{field.path} is not a field, and is ignored{field.advice}"

    def objects(self) -> Iterator[Object]:
        """Its pods, after the PodGroups that put them in Volcano's queue."""
        gangs = self._gangs()
        for name, minimum in gangs.items() if self._queue else ():
            meta = ObjectMeta(name, namespace=self._namespace, owner_references=(self._owner,))
            tasks = {each.name: each.minimum for each in self._sets if each.minimum is not None}
            yield VolcanoPodGroup(meta, VolcanoPodGroupSpec(minimum, self._queue, min_task_member=tasks))
        for each in self._sets:
            for replica in range(each.replicas if each.indexes else 0):
                notes = each.template.metadata.annotations
                if (gang := self._gang_name(replica)) in gangs:
                    notes = notes | (
                        {VOLCANO_GANG: gang} if self._queue else gang_annotations(gang, gangs[gang])
                    )
                yield from (self._pod(each, replica, index, notes) for index in each.indexes)

    def _pod_set(self, role: Role, at: Field) -> _PodSet:
        written = next((found for path in role.templates for found in at.find(path)), None)
        if written is None:
            raise FieldError(f"{at.path}.{role.templates[-1]}", "missing")
        template, root, row = written.as_a(PodTemplateSpec), self._root, self._row
        if not template.spec.containers:
            raise FieldError(f"{written.path}.spec.containers", "missing; a pod needs at least one")
        spec, labels = template.spec, queue_labels(self._metadata)
        if deadline_s := at.get(role.deadline, int) or root.get(row.deadline, int):
            labels.setdefault(TIME_LIMIT, str(deadline_s))
        if not spec.priority_class_name and (class_name := root.get(row.priority_class_name, str)):
            spec = replace(spec, priority_class_name=class_name)
        if spec.scheduler_name == "default-scheduler" and (scheduler := root.get(row.scheduler_name, str)):
            spec = replace(spec, scheduler_name=scheduler)
        metadata = replace(
            template.metadata,
            labels=template.metadata.labels | labels | self.labels,
            annotations=template.metadata.annotations | topology_annotations(self._metadata),
        )
        around = (path.removesuffix(_IN_A_JOB) for path in role.templates if path.endswith(_IN_A_JOB))
        return _PodSet(
            role,
            at.get(role.name, str) or at.key.lower(),
            written,
            PodTemplateSpec(metadata, spec),
            0 if at.is_set(role.suspend) else _count(at, role.replicas),
            range(role.first_index, _count(at, role.size)),
            _number(at, role.minimum),
            [each.as_a(ObjectMeta) for path in around for each in at.find(f"{path}.metadata")],
        )

    def _gangs(self) -> Counter[str]:
        """The minimum of each by its name. There is none if a template names a gang of its own."""
        templates, gang, minimums = [each.template for each in self._sets], self._row.gang, Counter[str]()
        is_queued = any({KUEUE_QUEUE, KAI_QUEUE} & each.metadata.labels.keys() for each in templates)
        has_own = any(gang_reference(t.metadata.labels, t.metadata.annotations, t.spec) for t in templates)
        if has_own or not (is_queued or any(map(self._root.is_set, gang.when))):
            return minimums
        for each in self._sets:
            if gang.per_replica:
                minimums.update({self._gang_name(at): len(each.indexes) for at in range(each.replicas)})
            else:
                minimums[self._gang_name(0)] += each.count if each.minimum is None else each.minimum
        return Counter(dict.fromkeys(minimums, self._minimum)) if self._minimum else minimums

    def _gang_name(self, replica: int) -> str:
        name = "{kind}-{job}".format_map(self._words)
        return f"{name}-{replica}" if self._row.gang.per_replica else name

    def _pod(self, pods: _PodSet, replica: int, index: int, annotations: dict[str, str]) -> Pod:
        words = self._words | {"role": pods.name, "replica": str(replica), "index": str(index)}
        name = _fill(pods.role.pod_name, words).lower()
        meta = ObjectMeta(
            *(("", name) if name.endswith("-") else (name, "")),
            namespace=self._namespace,
            creation_timestamp=self._metadata.creation_timestamp,
            labels=pods.template.metadata.labels | _filled(pods.role.labels, words),
            annotations=annotations,
            owner_references=(self._owner,),
        )
        return Pod(meta, pods.template.spec)


def _count(at: Field, count: str | Count) -> int:
    count = Count(path=count) if isinstance(count, str) else count
    number, least, most = (
        each if isinstance(each, int) else _number(at, each) for each in (count.path, count.min, count.max)
    )
    number = max(count.default if number is None else number, least or 0)
    number = number if most is None else min(number, most)
    if number > limits.MAX_MADE_OBJECTS:
        raise FieldError(
            f"{at.path}.{count.path}", f"{number} is over the limit of {limits.MAX_MADE_OBJECTS:,}"
        )
    return number


def _number(at: Field, path: str) -> int | None:
    if (number := at.get(path, int)) is not None and number < 0:
        raise FieldError(f"{at.path}.{path}".lstrip("."), f"{number} is negative")
    return number


def _fill(text: str, words: dict[str, str]) -> str:
    return PLACEHOLDER.sub(lambda found: words[found[1]], text)


def _filled(labels: dict[str, str], words: dict[str, str]) -> dict[str, str]:
    return {key: _fill(value, words) for key, value in labels.items()}
