"""A pod's claims: finding them, and whether the pod may use them. The reasons are kube-scheduler's."""

from msgspec.structs import replace

from hostler import Features, PodInfo, SnapshotView
from hostler.objects import Allocation, ClaimConsumer, ResourceClaim
from hostler_plugins.dynamic_resources.conditions import has_conditions
from hostler_plugins.dynamic_resources.demand import Refusal

MAX_CONSUMERS = 256


class ClaimMissing(Refusal):
    def __init__(self, key: str) -> None:
        super().__init__(f'could not find ResourceClaim "{key}"')
        self.key = key


def claim_keys(pod: PodInfo) -> dict[str, bool]:
    """Each claim once, and whether it comes from a template. Raises `Refusal` while one is yet to be made."""
    made = {status.name: status.resource_claim_name for status in pod.pod.status.resource_claim_statuses}
    keys = {}
    for wanted in pod.spec.resource_claims:
        name = wanted.resource_claim_name or made.get(wanted.name)
        if name is None:
            problem = "ResourceClaim not created yet"
            if not wanted.resource_claim_template_name:
                problem = f"spec.resourceClaims entry {wanted.name} names neither a claim nor a template"
            raise Refusal(f'pod "{pod.key}": {problem}')
        if name:  # an empty name says that no claim was needed
            keys[f"{pod.namespace}/{name}"] = not wanted.resource_claim_name
    return keys


def usable_claims(pod: PodInfo, snapshot: SnapshotView, features: Features) -> list[ResourceClaim]:
    """Raises `Refusal`."""
    claims = []
    for key, from_template in claim_keys(pod).items():
        claim = snapshot.get(ResourceClaim, key)
        if claim is None:
            raise ClaimMissing(key)
        if claim.metadata.deletion_timestamp:
            raise Refusal(f'resourceclaim "{claim.name}" is being deleted')
        owner = claim.metadata.controller
        if from_template and (owner is None or owner.uid != pod.pod.metadata.uid):
            raise Refusal(f"ResourceClaim {key} was not created for pod {pod.key} (pod is not owner)")
        if len(other_consumers(claim, pod)) >= MAX_CONSUMERS:
            raise Refusal("resourceclaim in use")
        if has_conditions(claim) and not features.has("DRADeviceBindingConditions"):
            raise Refusal(f"ResourceClaim {key} has bindingConditions, which this scheduler does not support")
        claims.append(claim)
    return claims


def other_consumers(claim: ResourceClaim, pod: PodInfo) -> tuple[ClaimConsumer, ...]:
    return tuple(consumer for consumer in claim.status.reserved_for if consumer.uid != pod.uid)


def reserved(claim: ResourceClaim, allocation: Allocation | None, pod: PodInfo) -> ResourceClaim:
    consumers = (*other_consumers(claim, pod), ClaimConsumer("pods", pod.name, pod.uid))
    return replace(claim, status=replace(claim.status, allocation=allocation, reserved_for=consumers))
