"""Random devices, and the claims that hold them or ask for them."""

from itertools import count

from hostler.objects import ZONE_LABEL
from tests.cluster.differential.fixtures import (
    ZONES,
    document,
    named_node,
    node_selector,
    requirement,
)

_GPU, _LINK = "gpu.test", "link.test"
_OF_GPU = f'device.attributes["{_GPU}"]'
_EXPRESSIONS = [
    f'{_OF_GPU}.model == "a100"',
    f'{_OF_GPU}.model in ["t4", "l4"]',
    f'{_OF_GPU}.model.startsWith("a") || {_OF_GPU}.numa == 1',
    f'"ecc" in {_OF_GPU} && {_OF_GPU}.ecc',
    f"{_OF_GPU}.?ecc.orValue(true)",
    f'{_OF_GPU}.firmware.isGreaterThan(semver("1.9.0"))',
    f'device.capacity["{_GPU}"].memory.compareTo(quantity("40Gi")) >= 0',
    f"cel.bind(gpu, {_OF_GPU}, gpu.numa < 1)",
]


class Devices:
    """`documents` grows as pods ask for `claims`."""

    def __init__(self, dice, node_names):
        self._dice, self._numbers, self._shared = dice, count(1), {}
        self.documents = [
            document("DeviceClass", name, spec={"selectors": [_cel(f'device.driver == "{driver}"')]})
            for name, driver in [("gpu", _GPU), ("link", _LINK)]
        ]
        for name in node_names:
            if dice.chance(0.75):
                self._pool(_GPU, name, {"nodeName": name}, named_node(name))
        for zone in dice.some(ZONES, 0, 2):
            selector = node_selector(requirement(ZONE_LABEL, "In", zone))
            self._pool(_LINK, zone, {"nodeSelector": selector}, selector)
        if dice.chance(0.3):
            self._pool(_LINK, "everywhere", {"allNodes": True}, None)

    def claims(self, namespace):
        return [
            {"name": f"c{n}", "resourceClaimName": self._claim(namespace)}
            for n in range(self._dice.pick(1, 1, 2))
        ]

    def _pool(self, driver, name, where, selector):
        dice, slices = self._dice, self._dice.pick(1, 1, 2)
        for part in range(slices):
            devices = [self._device(f"d{part}-{n}") for n in range(dice.randint(1, 3))]
            pool = {"name": name, "generation": 2, "resourceSliceCount": slices}
            spec = {"driver": driver, "pool": pool, **where, "devices": devices}
            self.documents.append(document("ResourceSlice", f"{name}-{part}", spec=spec))
            for device in devices:
                if dice.chance(0.2):
                    self._hold(
                        {"request": "r", "driver": driver, "pool": name, "device": device["name"]}, selector
                    )
        if dice.chance(0.1):
            stale = {"pool": pool | {"generation": 1}, "devices": [self._device("stale")]}
            self.documents.append(document("ResourceSlice", f"{name}-stale", spec=spec | stale))

    def _device(self, name):
        dice = self._dice
        attributes = {
            "model": {"string": dice.pick("a100", "t4", "l4")},
            "numa": {"int": dice.randint(0, 1)},
            "firmware": {"version": dice.pick("1.2.3", "1.10.0", "2.0.0-rc.1")},
            **dice.maybe(0.6, ecc={"bool": dice.chance(0.5)}),
            **dice.maybe(0.8, **{"bus.test/root": {"string": dice.pick("p0", "p1")}}),
        }
        capacity = {"memory": {"value": dice.pick("16Gi", "40Gi", "80G")}}
        return {"name": name, "attributes": attributes, "capacity": capacity}

    def _hold(self, result, selector):
        """The claim has a consumer, or kube-scheduler would try to take its devices back."""
        name, namespace = f"held-{next(self._numbers)}", self._dice.pick("default", "red")
        status = {
            "allocation": {"devices": {"results": [result]}, "nodeSelector": selector},
            "reservedFor": [{"resource": "pods", "name": "elsewhere", "uid": "elsewhere"}],
        }
        spec = {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}}
        self.documents.append(document("ResourceClaim", name, namespace, spec=spec, status=status))
        self._shared.setdefault(namespace, []).append(name)

    def _claim(self, namespace):
        dice, name = self._dice, f"wish-{next(self._numbers)}"
        if namespace in self._shared and dice.chance(0.15):
            return dice.choice(self._shared[namespace])
        requests = [self._request(f"r{n}") for n in range(dice.pick(1, 1, 1, 2))]
        constraint = {
            "matchAttribute": dice.pick(f"{_GPU}/numa", f"{_GPU}/model", "bus.test/root"),
            **dice.maybe(0.3, requests=["r0"]),
        }
        spec = {"devices": {"requests": requests, **dice.maybe(0.3, constraints=[constraint])}}
        self.documents.append(document("ResourceClaim", name, namespace, spec=spec))
        return name

    def _request(self, name):
        if self._dice.chance(0.25):
            return {"name": name, "firstAvailable": [{"name": f"s{n}", **self._exactly()} for n in range(2)]}
        return {"name": name, "exactly": self._exactly()}

    def _exactly(self):
        dice = self._dice
        device_class = "absent" if dice.chance(0.01) else dice.pick("gpu", "gpu", "gpu", "link")
        amount = {"allocationMode": "All"} if dice.chance(0.12) else {"count": dice.pick(1, 1, 1, 2, 3)}
        selectors = dice.maybe(0.5 * (device_class == "gpu"), selectors=[_cel(dice.choice(_EXPRESSIONS))])
        return {"deviceClassName": device_class, **amount, **selectors}


def _cel(expression):
    return {"cel": {"expression": expression}}
