"""Devices, claims and their pods in one line each. Keywords are spelt as in a manifest."""

from hostler.objects import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice, from_data, to_data
from hostler.testing import make_pod

DRIVER = "gpu.example.com"
_KINDS = {bool: "bool", int: "int", str: "string"}


def device(name, capacity=None, *, shared=False, draws=None, taint=None, fields=None, **attributes):
    """A capacity is an amount, or a pair of an amount and a request policy."""
    pairs = {key: each if isinstance(each, tuple) else (each, None) for key, each in (capacity or {}).items()}
    return {
        "name": name,
        "attributes": {k: v if isinstance(v, dict) else {_KINDS[type(v)]: v} for k, v in attributes.items()},
        "capacity": {key: {"value": value, "requestPolicy": rule} for key, (value, rule) in pairs.items()},
        "allowMultipleAllocations": shared,
        "consumesCounters": draws and counters(draws, "counterSet"),
        "taints": taint and [{"key": taint, "effect": "NoSchedule"}],
        **(fields or {}),
    }


def devices(count, *arguments, **keywords):
    return [device(f"d{number}", *arguments, **keywords) for number in range(count)]


def counters(amounts, key="name"):
    return [{key: "card", "counters": {name: {"value": value} for name, value in amounts.items()}}]


def make_slice(node, listed, *, name=None, pool=None, generation=0, slices=1, driver=DRIVER, **spec):
    name = name or node
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": listed, **spec}
    return from_data(ResourceSlice, {"metadata": {"name": name}, "spec": spec})


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions if each]


def make_class(name="gpu", expression=f'device.driver == "{DRIVER}"', **spec):
    spec["selectors"] = selectors(expression)
    return from_data(DeviceClass, {"metadata": {"name": name}, "spec": spec})


def want(count=1, where=None, *, share=None, tolerate=None, **fields):
    """A request, or an option of one. `count` may be "All", and in `where`, ``gpu`` is the attributes."""
    return {
        "deviceClassName": "gpu",
        **({"allocationMode": "All"} if count == "All" else {"count": count}),
        "selectors": selectors(where and where.replace("gpu.", f'device.attributes["{DRIVER}"].', 1)),
        "capacity": share and {"requests": share},
        "tolerations": tolerate and [{"key": tolerate, "operator": "Exists"}],
        **fields,
    }


def asks(*requests, match=None, distinct=None, among=(), config=()):
    """A claim's spec. Requests are called r0, r1 and so on; a list is ``firstAvailable``, of s0, s1..."""
    named = [
        {"name": f"r{number}", "exactly": request}
        if isinstance(request, dict)
        else {"name": f"r{number}", "firstAvailable": [{"name": f"s{n}", **o} for n, o in enumerate(request)]}
        for number, request in enumerate(requests)
    ]
    rules = {"matchAttribute": match, "distinctAttribute": distinct}
    constraints = [{key: f"{DRIVER}/{name}", "requests": among} for key, name in rules.items() if name]
    return {"devices": {"requests": named, "constraints": constraints, "config": config}}


def make_claim(name, spec=None, *, status=None, **metadata):
    metadata = {"name": name, "namespace": "default", **metadata}
    document = {"metadata": metadata, "spec": spec or asks(want()), "status": status}
    return from_data(ResourceClaim, to_data(document))


def allocated_on(node, name="d0", **result):
    """The status of a claim that has a device of the node's pool."""
    results = [{"request": "r0", "driver": DRIVER, "pool": node, "device": name, **result}]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}}


def user(name, *claims, **keywords):
    """A pod that uses these claims, or else the one of its own name."""
    named = [{"name": f"c{n}", "resourceClaimName": claim} for n, claim in enumerate(claims or [name])]
    return make_pod(name, resource_claims=named, **keywords)


def given(claim):
    """The claim's devices, as ``"d0 d1=40"`` where 40 is consumed. None if it is not allocated."""
    return claim.status.allocation and " ".join(
        result.device + "".join(f"={amount.value}" for _, amount in sorted(result.consumed_capacity.items()))
        for result in claim.status.allocation.devices.results
    )


def make_taint_rule(name, **selector):
    spec = {"deviceSelector": selector, "taint": {"key": "repair", "effect": "NoSchedule"}}
    return from_data(DeviceTaintRule, {"metadata": {"name": name}, "spec": spec})
