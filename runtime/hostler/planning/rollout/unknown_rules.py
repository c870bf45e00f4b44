"""Scheduling fields and schedulers that a change names, and that Hostler does not know."""

from collections.abc import Iterator

from hostler.manifests.decoding import Manifest
from hostler.manifests.merging import merged
from hostler.manifests.saving import as_saved_in
from hostler.objects import CronJob, DaemonSet, Deployment, Pod, PodSpec
from hostler.planning.rollout.applying import stored
from hostler.planning.sandbox import Sandbox
from hostler.workloads.revisions import Revised, Templated, has_same_template, template_of


def unknown_rules(sandbox: Sandbox, manifests: list[Manifest]) -> Iterator[tuple[str, str]]:
    """The address of each object that has one, and what it is."""
    schedulers = {"default-scheduler", *(each.profile.name for each in sandbox.engines)}
    if any(spec.scheduler_name not in schedulers for each in manifests if (spec := pod_spec(each.obj))):
        placed_here = {each.pod.key for each in sandbox.decisions}  # The world schedules for any name.
        pods = (pod for pod in sandbox.world.cluster.objects(Pod) if pod.key not in placed_here)
        schedulers.update(pod.spec.scheduler_name for pod in pods if pod.spec.node_name)
    for each in manifests:
        for field in each.unknown_fields():
            if field.bears_on_scheduling and not field.is_mistake:
                yield each.subject, f"{field.path} may bear on scheduling, and is not known"
        spec = pod_spec(each.obj)
        is_unknown = spec and not spec.node_name and spec.scheduler_name not in schedulers
        if spec and is_unknown and _asks_for_pods(sandbox, each):
            yield each.subject, f"no profile or running pod has its schedulerName, {spec.scheduler_name!r}"


def _asks_for_pods(sandbox: Sandbox, manifest: Manifest) -> bool:
    """False for a workload with no replicas, or with its stored template and no more of them."""
    if not isinstance(written := manifest.obj, Revised):
        return True
    old = stored(sandbox, written)
    new = merged(old, written, manifest.document) if old else written
    is_revised = not (old and has_same_template(as_saved_in(old, new), old))
    if isinstance(new, DaemonSet):
        return is_revised
    return new.spec.replicas > (0 if is_revised else old.spec.replicas)


def pod_spec(obj: object) -> PodSpec | None:
    if isinstance(obj, CronJob):
        return obj.spec.job_template.spec.template.spec
    if isinstance(obj, Templated | Deployment):
        return template_of(obj).spec
    return obj.spec if isinstance(obj, Pod) else None
