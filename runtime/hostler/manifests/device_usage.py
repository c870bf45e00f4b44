"""What ResourceClaims take from a quota on extended resources.

A claim's devices count under their class's ``extendedResourceName`` and under the class's implicit name. The
claim that a scheduler made for a pod counts only for what that pod is not charged already.

Devices are kept by class, and get their names when a total is asked for. So classes and features may change,
and a pod and its claim may come in either order, with no recount.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hostler.manifests.usage import Usage, devices_by_class
from hostler.objects import DeviceClass, Object, Pod, ResourceClaim
from hostler.objects.features import Features

_Paid = tuple[tuple[str, int], ...]
"""A pod's own usage of extended resources."""


class Devices(NamedTuple):
    """Those of one class in one claim."""

    class_name: str
    nano: int
    paid: _Paid


def is_extended_request(quota_name: str) -> bool:
    return quota_name.startswith("requests.") and "/" in quota_name


def charge(
    devices: Counter[Devices], quota_name: str, classes: Mapping[str, DeviceClass], features: Features
) -> int:
    """In billionths, as in a `Usage`."""
    if not (features.has("DRAExtendedResource") and features.has("DRAExtendedResourceQuota")):
        return 0
    total = 0
    for (name, nano, paid), count in devices.items():
        explicit = classes[name].spec.extended_resource_name if name in classes else ""
        if quota_name in (f"requests.{explicit}", f"requests.deviceclass.resource.kubernetes.io/{name}"):
            total += count * max(0, nano - dict(paid).get(quota_name, 0))
    return total


@dataclass
class DeviceAccount:
    """`claimed` has the devices of all the claims under one quota. The rest is by the UID of a pod."""

    claimed: Counter[Devices] = field(default_factory=Counter)
    _pods: dict[str, tuple[_Paid, str]] = field(default_factory=dict)  # with the claim that its status names
    _claims: dict[str, tuple[ResourceClaim, ...]] = field(default_factory=dict)

    def copy(self) -> "DeviceAccount":
        return DeviceAccount(self.claimed.copy(), dict(self._pods), dict(self._claims))

    def change(self, obj: Object, usage: Usage, *, is_added: bool) -> None:
        if isinstance(obj, Pod):
            paid = tuple(each for each in usage.items() if is_extended_request(each[0]))
            if not paid:
                return
            uid, status = obj.metadata.uid, obj.status.extended_resource_claim_status
            self.claimed -= self._of_pod(uid)
            self._pods.pop(uid, None)
            if is_added:
                self._pods[uid] = paid, status.resource_claim_name if status else ""
            self.claimed += self._of_pod(uid)
        elif isinstance(obj, ResourceClaim) and (uid := _made_for(obj)):
            self.claimed -= self._of_pod(uid)
            others = tuple(each for each in self._claims.pop(uid, ()) if each.name != obj.name)
            if claims := (*others, obj) if is_added else others:
                self._claims[uid] = claims
            self.claimed += self._of_pod(uid)
        elif isinstance(obj, ResourceClaim):
            self.claimed = self.claimed + _devices(obj) if is_added else self.claimed - _devices(obj)

    def added_by(self, claim: ResourceClaim) -> Counter[Devices]:
        uid = _made_for(claim)
        return self._of_pod(uid, [claim]) - self._of_pod(uid) if uid else _devices(claim)

    def _of_pod(self, uid: str, new: Sequence[ResourceClaim] = ()) -> Counter[Devices]:
        """A pod pays for one claim: that which its status names, or else the oldest."""
        stored = self._claims.get(uid, ())
        claims = [*sorted(stored, key=lambda each: (each.metadata.creation_timestamp, each.name)), *new]
        paid, name = self._pods.get(uid, ((), ""))
        parts = (_devices(each, paid if each.name == (name or claims[0].name) else ()) for each in claims)
        return sum(parts, Counter())


def _devices(claim: ResourceClaim, paid: _Paid = ()) -> Counter[Devices]:
    return Counter(Devices(name, nano, paid) for name, nano in devices_by_class(claim).items())


def _made_for(claim: ResourceClaim) -> str:
    """The UID of the pod for whose extended resources a scheduler made it, if one did."""
    owner = claim.metadata.controller
    return owner.uid if claim.is_for_extended_resources and owner and owner.kind == "Pod" else ""
