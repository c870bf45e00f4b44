"""An owner that is absent, or of a kind that Hostler does not know, is taken to want the pods that it has."""

from msgspec.structs import replace

from hostler.objects import ObjectMeta, Pod


def keeps_name(pod: Pod) -> bool:
    """Whether its replacement has its name, and so must wait until it is gone."""
    owner = pod.metadata.controller
    return owner is None or owner.kind == "StatefulSet"


def copy_of(pod: Pod) -> Pod:
    """A new pod in this one's place."""
    meta, owner = pod.metadata, pod.metadata.controller
    fresh = ObjectMeta(
        meta.name if keeps_name(pod) else "",
        meta.generate_name or (f"{owner.name}-" if owner else ""),
        meta.namespace,
        labels=meta.labels,
        annotations=meta.annotations,
        owner_references=meta.owner_references,
    )
    return Pod(fresh, replace(pod.spec, node_name=""))
