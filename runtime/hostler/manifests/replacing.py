"""What a typed object keeps of the stored one whose place it takes, as it would after ``kubectl apply``."""

from typing import Any

from msgspec.structs import replace

from hostler.manifests.saving import is_saved
from hostler.objects import CronJob, DaemonSet, Deployment, Job, ResourceQuota, StatefulSet
from hostler.workloads.ownership import Ownership, address_of
from hostler.workloads.pods import revision_label
from hostler.workloads.revisions import Baseline, has_same_template, revision_of

Succeeding = CronJob | DaemonSet | Deployment | Job | ResourceQuota | StatefulSet


def in_place_of(new: Any, old: Any, ownership: Ownership) -> Any:
    """Both are of one `Succeeding` kind."""
    if hasattr(new, "status") and new.status == type(new)().status:
        new = replace(new, status=old.status)
    if isinstance(new, Deployment):
        return _with_saved_annotations(new, old)
    return _with_baseline(new, old, ownership) if isinstance(new, StatefulSet | DaemonSet) else new


def _with_saved_annotations(new: Deployment, old: Deployment) -> Deployment:
    """A template annotation that saving has dropped is no change."""
    template, stored = new.spec.template, old.spec.template.metadata.annotations
    if {key: value for key, value in template.metadata.annotations.items() if is_saved(key, value)} != stored:
        return new
    template = replace(template, metadata=replace(template.metadata, annotations=stored))
    return replace(new, spec=replace(new.spec, template=template)) if template == old.spec.template else new


def _with_baseline(new: StatefulSet | DaemonSet, old: StatefulSet | DaemonSet, ownership: Ownership) -> Any:
    """Its pods have the old template, so a change to that must be rolled out."""
    baseline = Baseline.stored_in(old) or Baseline.of(
        old, map(revision_label, ownership.all_pods(address_of(new)))
    )
    if has_same_template(new, old) and baseline.revision == revision_of(old):
        baseline = Baseline.of(new, baseline.labels)
    notes = new.metadata.annotations | baseline.as_annotation()
    return replace(new, metadata=replace(new.metadata, annotations=notes))
