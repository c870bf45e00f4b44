"""The check of a workload's pod template against its selector."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from hostler.manifests.problems import FieldError
from hostler.manifests.validation import validate
from hostler.objects import (
    DaemonSet,
    Deployment,
    LabelSelector,
    PersistentVolumeClaimTemplate,
    PodTemplateSpec,
    ReplicaSet,
    ReplicationController,
    Selector,
    StatefulSet,
    from_data,
)

S = TypeVar("S", bound=msgspec.Struct)
Selecting = Deployment | ReplicaSet | ReplicationController | DaemonSet | StatefulSet


def with_selector(workload: Selecting) -> Selecting:
    """Check the selector against the template's labels, or take it from them as old API versions did."""
    if isinstance(workload, StatefulSet):
        template = _checked(PodTemplateSpec, workload.spec.template, "spec.template")
        for index, claim in enumerate(workload.spec.volume_claim_templates):
            field = f"spec.volumeClaimTemplates[{index}]"
            if not _checked(PersistentVolumeClaimTemplate, claim, field).metadata.name:
                raise FieldError(f"{field}.metadata.name", "missing")
    else:
        template = workload.spec.template
    labels = template.metadata.labels
    if not template.spec.containers:
        raise FieldError("spec.template.spec.containers", "missing; a pod needs at least one")
    if not workload.spec.selector:
        if not labels:
            raise FieldError("spec.selector", "missing")
        selector = labels if isinstance(workload, ReplicationController) else LabelSelector(labels)
        return replace(workload, spec=replace(workload.spec, selector=selector))
    compiled = Selector.of(workload.spec.selector)
    if not compiled.requirements:
        raise FieldError("spec.selector", "needs matchLabels or matchExpressions")
    if not compiled.matches(labels):
        raise FieldError("spec.selector", "does not match spec.template.metadata.labels")
    return workload


def _checked(shape: type[S], document: object, field: str) -> S:
    try:
        record = from_data(shape, document)
        validate(record)
    except msgspec.ValidationError as error:
        raise FieldError.from_decoder(error).under(field) from None
    except FieldError as error:
        raise error.under(field) from None
    return record
