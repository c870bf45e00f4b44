"""The pods and claims of a StatefulSet, as whole documents that a real API server accepts."""

from hostler.objects import Document, StatefulSet, to_data
from hostler.workloads.metadata import controller_reference
from hostler.workloads.pods import REVISION_LABEL
from hostler.workloads.revisions import revision_of


def stateful_pod(stateful_set: StatefulSet, ordinal: int, revision: str | None = None) -> Document:
    """A replica with its stable name, host name, labels and volumes. `revision` defaults to the current."""
    name = f"{stateful_set.name}-{ordinal}"
    template = to_data(stateful_set.spec.template)
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    claimed = [claim["metadata"]["name"] for claim in stateful_set.spec.volume_claim_templates]
    volumes = [{"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}"}} for each in claimed]
    volumes += [
        volume for volume in spec.get("volumes") or () if volume and volume.get("name") not in claimed
    ]
    identity = {
        "statefulset.kubernetes.io/pod-name": name,
        "apps.kubernetes.io/pod-index": str(ordinal),
        REVISION_LABEL: revision or revision_of(stateful_set),
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            **_metadata(stateful_set, metadata, name, identity),
            "generateName": f"{stateful_set.name}-",
            "ownerReferences": [to_data(controller_reference(stateful_set))],
        },
        "spec": {**spec, "hostname": name, "subdomain": stateful_set.spec.service_name, "volumes": volumes},
    }


def stateful_claims(stateful_set: StatefulSet, ordinal: int) -> list[Document]:
    """A replica's PersistentVolumeClaims. They have no owner, so they outlive the pod and the set."""
    selector = stateful_set.spec.selector
    labels = selector.match_labels if selector else {}
    claims = []
    for template in to_data(stateful_set.spec.volume_claim_templates):
        name = f"{template['metadata']['name']}-{stateful_set.name}-{ordinal}"
        metadata = _metadata(stateful_set, template["metadata"], name, labels)
        spec = template.get("spec") or {}
        claims.append(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}
        )
    return claims


def _metadata(stateful_set: StatefulSet, template: Document, name: str, labels: dict[str, str]) -> Document:
    return {
        "name": name,
        "namespace": stateful_set.metadata.namespace or "default",
        "labels": (template.get("labels") or {}) | labels,
        **{key: template[key] for key in ("annotations", "finalizers") if template.get(key)},
    }
