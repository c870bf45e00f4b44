from hostler import PodInfo
from hostler.objects import ResourceClaim, ResourceSlice, from_data
from hostler.testing import make_pod


def claim(name, *, owner=None, device=None):
    owners = [{"kind": "Pod", "name": owner, "controller": True}] if owner else []
    results = [{"request": "gpu", "driver": "d", "pool": "p", "device": device}]
    metadata = {"name": name, "namespace": "default", "ownerReferences": owners}
    status = {"allocation": {"devices": {"results": results}}} if device else {}
    return from_data(ResourceClaim, {"metadata": metadata, "status": status})


def piece(name, node_name):
    spec = {"driver": "d", "pool": {"name": "p"}, "nodeName": node_name}
    return from_data(ResourceSlice, {"metadata": {"name": name}, "spec": spec})


def user_of(name, *claims, **fields):
    wanted = [{"name": each.name, "resourceClaimName": each.name} for each in claims]
    return PodInfo(make_pod(name, resource_claims=wanted, **fields), claims)
