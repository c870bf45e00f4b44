"""The template from before a rollout, which the replicas below a partition still need."""

import msgspec
from msgspec.structs import replace

from hostler.manifests.stateful_sets import revision_of
from hostler.objects import Document, Pod, StatefulSet

ANNOTATION = "hostler/baseline"


def revision_label(pod: Pod) -> str:
    return pod.metadata.labels.get("controller-revision-hash", "")


class Baseline(msgspec.Struct, frozen=True):
    """The last template that was rolled out in full, or else the first one seen.

    `labels` are all the revisions that stand for it. They include those of the pods that the set had
    when it was first seen, which another controller made from templates that we cannot know.
    """

    template: Document
    revision: str
    labels: frozenset[str]

    @classmethod
    def of(cls, stateful_set: StatefulSet, pods: list[Pod]) -> "Baseline":
        revision = revision_of(stateful_set)
        return cls(stateful_set.spec.template, revision, frozenset((revision, *map(revision_label, pods))))

    @classmethod
    def stored_in(cls, stateful_set: StatefulSet) -> "Baseline | None":
        try:
            return msgspec.json.decode(stateful_set.metadata.annotations.get(ANNOTATION, ""), type=cls)
        except msgspec.DecodeError:
            return None

    def as_annotation(self) -> dict[str, str]:
        return {ANNOTATION: msgspec.json.encode(self, order="sorted").decode()}

    def applied_to(self, stateful_set: StatefulSet) -> StatefulSet:
        return replace(stateful_set, spec=replace(stateful_set.spec, template=self.template))
