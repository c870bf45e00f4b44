"""Admission for a cluster that takes objects in batches, and that may start from a partial dump."""

from hostler.errors import InputError
from hostler.manifests.admission import Admission
from hostler.manifests.pod_policies import implied_priority_class
from hostler.objects import (
    LimitRange,
    Object,
    ObjectMeta,
    Overhead,
    Pod,
    PodSpec,
    PriorityClass,
    RuntimeClass,
    StorageClass,
)

_POLICY_KINDS = frozenset((LimitRange, PriorityClass, RuntimeClass, StorageClass))


class Gate:
    def __init__(self) -> None:
        self._admission = Admission()
        self._policies: dict[tuple[type[Object], str], Object] = {}

    def observe(self, obj: Object, *, deleted: bool = False) -> None:
        if type(obj) not in _POLICY_KINDS:
            return
        if deleted:
            self._policies.pop((type(obj), obj.key), None)
            self._admission.forget(obj)
        else:
            self._policies[type(obj), obj.key] = obj
            self._admission.observe(obj)

    def admit(self, objects: list[Object]) -> list[Object]:
        """Admit those with no UID, under the batch's own policies too. An `InputError` leaves no trace."""
        before = dict(self._policies)
        for obj in objects:
            if type(obj) is not Pod:
                self.observe(obj)
            elif obj.metadata.uid and (obj.spec.priority_class_name or obj.spec.runtime_class_name):
                self._infer_classes(obj.spec)
        admit = self._admission.admit
        try:
            return [obj if obj.metadata.uid else admit(obj) for obj in objects]
        except InputError:
            self._admission, self._policies = Admission(), {}
            for policy in before.values():
                self.observe(policy)
            raise

    def _infer_classes(self, spec: PodSpec) -> None:
        """A stored pod shows what its classes are worth, so that its like can be made without them."""
        name = spec.priority_class_name
        if (PriorityClass, name) not in self._policies and (implied := implied_priority_class(spec)):
            self.observe(implied)
        name = spec.runtime_class_name
        if name and (RuntimeClass, name) not in self._policies:
            self.observe(RuntimeClass(ObjectMeta(name), overhead=Overhead(spec.overhead)))
