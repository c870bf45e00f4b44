"""The API server's part in creating an object: checks, defaults and admission."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests.admitted_specs import AdmittedSpecs
from hostler.manifests.pod_defaults import with_defaults
from hostler.manifests.pod_policies import (
    check_claim,
    check_pod,
    implied_priority_class,
    with_limit_range,
    with_priority,
    with_runtime_class,
)
from hostler.manifests.problems import FieldError, describe
from hostler.manifests.quotas import Quotas
from hostler.manifests.resource_rules import check_resources
from hostler.manifests.templates import Selecting, with_selector
from hostler.manifests.validation import validate, validate_identity
from hostler.objects import (
    CronJob,
    DeviceClass,
    Job,
    LimitRange,
    Namespace,
    Node,
    Object,
    ObjectMeta,
    Overhead,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodSpec,
    PriorityClass,
    RuntimeClass,
    StorageClass,
    StorageStatus,
)
from hostler.workloads.queued_jobs import waits_for_kueue

AnyObject = TypeVar("AnyObject", bound=Object)

_NO_STATUS = Pod().status
_DEFAULT_CLASS_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Admission:
    """Admits new objects under the LimitRanges and the classes of all kinds that it has observed.

    Whoever stores the objects also has `quotas` check the new ones, and tells it of every change.
    """

    def __init__(self) -> None:
        self.quotas = Quotas()
        self._ranges: dict[str, list[LimitRange]] | None = None  # by namespace, made when needed
        self._policies: dict[type, dict[str, Any]] = {
            kind: {} for kind in (DeviceClass, LimitRange, PriorityClass, RuntimeClass, StorageClass)
        }
        self._specs = AdmittedSpecs(self._admit_spec)

    def observe(self, obj: Object) -> None:
        """Take note of an object that is new or has changed. Any kind may be passed."""
        if type(obj) is Pod:
            if obj.metadata.uid and (obj.spec.priority_class_name or obj.spec.runtime_class_name):
                self._infer_classes(obj.spec)
        elif (known := self._policies.get(type(obj))) is not None:
            known[obj.key] = obj
            self._policies_changed()

    def _infer_classes(self, spec: PodSpec) -> None:
        """A dump may lack its classes, but a stored pod shows what its own are worth."""
        name = spec.priority_class_name
        if name not in self._policies[PriorityClass] and (implied := implied_priority_class(spec)):
            self.observe(implied)
        name = spec.runtime_class_name
        if name and name not in self._policies[RuntimeClass]:
            self.observe(RuntimeClass(ObjectMeta(name), overhead=Overhead(spec.overhead)))

    def forget(self, obj: Object) -> None:
        if (known := self._policies.get(type(obj))) is not None:
            known.pop(obj.key, None)
            self._policies_changed()

    def admit_all(self, objects: Sequence[Object], stored: Callable[[Object], Object | None]) -> list[Object]:
        """Admit those with no UID, under the batch's own policies too. An `InputError` leaves no trace.

        `stored` gives the object that one would replace.
        """
        before = self._policies
        if any(type(obj) is not Pod or obj.metadata.uid for obj in objects):  # or none changes a policy
            before = {kind: dict(known) for kind, known in before.items()}
            for obj in objects:
                self.observe(obj)
        try:
            admitted = [obj if obj.metadata.uid else self.admit(obj) for obj in objects]
            if self.quotas:
                trial = self.quotas.copy()
                for obj in admitted:
                    trial.change(stored(obj), None)
                    if not obj.metadata.uid:
                        trial.check(obj)
                    trial.change(None, obj)
        except InputError:
            self._policies = before
            self._policies_changed()
            raise
        return admitted

    def admit(self, obj: AnyObject) -> AnyObject:
        """The object as the API server would store it, short of a UID, a generated name and times.

        Pods that shared a spec still do. Admitting twice changes nothing more.
        Raises InputError, which names the object and the field.
        """
        try:
            metadata = obj.metadata
            validate_identity(metadata)
            if bool(metadata.namespace) != obj.namespaced:
                obj = replace(obj, metadata=replace(metadata, namespace="default" if obj.namespaced else ""))
            return self._pod(obj) if isinstance(obj, Pod) else self._other(obj)  # type: ignore[return-value]
        except FieldError as error:
            raise error.about(describe(obj)) from None

    def _pod(self, pod: Pod) -> Pod:
        metadata = pod.metadata
        try:
            spec = self._specs.of(pod, metadata.namespace if self._policies[LimitRange] else "")
        except FieldError as error:
            raise error.under("spec") from None
        if pod.status is not _NO_STATUS and pod.status != _NO_STATUS:
            try:
                validate(pod.status)
            except FieldError as error:
                raise error.under("status") from None
        return Pod(metadata, spec, pod.status)

    def _admit_spec(self, pod: Pod) -> PodSpec:
        validate(pod.spec)
        spec, ranges = with_defaults(pod.spec), self.limit_ranges(pod)
        for limit_range in ranges:
            # The API server defaults a pod again as it stores it.
            spec = with_defaults(with_limit_range(spec, limit_range))
        check_resources(spec)
        for limit_range in ranges:
            check_pod(spec, limit_range)
        if spec.runtime_class_name:
            spec = with_runtime_class(spec, self._policies[RuntimeClass])
        return with_priority(spec, self._policies[PriorityClass])

    def limit_ranges(self, obj: Object) -> list[LimitRange]:
        """Those of the object's namespace."""
        if not self._policies[LimitRange]:
            return []
        if self._ranges is None:
            self._ranges = defaultdict(list)
            for each in self._policies[LimitRange].values():
                self._ranges[each.sibling_key("")].append(each)
        return self._ranges.get(obj.sibling_key(""), [])

    def _policies_changed(self) -> None:
        self._specs.clear()
        self._ranges = None
        self.quotas.device_classes = self._policies[DeviceClass]

    def _other(self, obj: Object) -> Object:
        validate(obj)
        match obj:
            case Node(status=status) if not status.allocatable:
                return replace(obj, status=replace(status, allocatable=status.capacity))
            case Namespace(metadata=metadata):
                labels = metadata.labels | {"kubernetes.io/metadata.name": obj.name}
                return replace(obj, metadata=replace(metadata, labels=labels))
            case PersistentVolumeClaim():
                return self._claim(obj)
            case PersistentVolume(spec=spec) if not obj.status.phase:
                bound = spec.claim_ref is not None and spec.claim_ref.uid
                return replace(obj, status=StorageStatus("Bound" if bound else "Available"))
            case Job() if not obj.spec.template.spec.containers:
                raise FieldError("spec.template.spec.containers", "missing; a pod needs at least one")
            case Job() if obj.spec.suspend and waits_for_kueue(obj.metadata):
                return replace(obj, spec=replace(obj.spec, suspend=False))
            case CronJob() if not obj.spec.job_template.spec.template.spec.containers:
                raise FieldError("spec.jobTemplate.spec.template.spec.containers", "missing")
        return with_selector(obj) if isinstance(obj, Selecting) else obj

    def _claim(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        for limit_range in self.limit_ranges(claim):
            check_claim(claim, limit_range)
        defaults = [
            each
            for _, each in sorted(self._policies[StorageClass].items())
            if "true" in map(each.metadata.annotations.get, _DEFAULT_CLASS_MARKS)
        ]
        if names_a_class(claim) or not defaults:
            return claim
        # The newest wins, then the first by name. One with no time is yet to be created.
        newest = max(defaults, key=lambda each: each.metadata.creation_timestamp or "~")
        return replace(claim, spec=replace(claim.spec, storage_class_name=newest.name))


def names_a_class(claim: PersistentVolumeClaim) -> bool:
    """An empty name counts: it asks for a volume of no class."""
    annotated = "volume.beta.kubernetes.io/storage-class" in claim.metadata.annotations
    return annotated or claim.spec.storage_class_name is not None
