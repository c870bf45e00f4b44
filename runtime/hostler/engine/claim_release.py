"""Device claims as they will be once some of their users have gone."""

from msgspec.structs import replace

from hostler.objects import ResourceClaim, ResourceClaimStatus
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore


class ClaimRelease:
    """It does on a fork what the claim controller would. The last user to go frees a claim's devices.

    What a pod holds ahead of the cluster goes with its placement, so only the cluster's versions change.
    """

    def __init__(self, store: SnapshotStore) -> None:
        self._store = store
        self._originals: dict[str, ResourceClaim] = {}
        self._gone: set[str] = set()

    def release(self, pod: PodInfo) -> None:
        if self._store.all(ResourceClaim):
            self._gone.add(pod.uid)
            self._update(pod)

    def restore(self, pod: PodInfo) -> None:
        if pod.uid in self._gone:
            self._gone.remove(pod.uid)
            self._update(pod)

    def _update(self, pod: PodInfo) -> None:
        for key in map(pod.pod.sibling_key, (*pod.pod.claim_names(), pod.pod.extended_claim_name())):
            claim = self._originals.get(key) or self._store.observed(ResourceClaim, key)
            if isinstance(claim, ResourceClaim) and any(u.uid == pod.uid for u in claim.status.reserved_for):
                self._originals[key] = claim
                staying = tuple(user for user in claim.status.reserved_for if user.uid not in self._gone)
                status = replace(claim.status, reserved_for=staying) if staying else ResourceClaimStatus()
                self._store.put(replace(claim, status=status))
