"""Random containers, and all else that decides how much room a pod takes."""

from hostler.objects import Quantity
from tests.cluster.differential.fixtures import DEFAULT_REQUESTS, EXTENDED, IMAGE_MEBIBYTES, LIMITED

_IMAGES = [*IMAGE_MEBIBYTES, "app", "app@sha256:cd", "reg.test:5000/big", "unknown:9"]
_CPU = ["0", "1m", "0.0015", "50m", "100m", "250m", "333m", "500m", "1", "1500m"]
_MEMORY = ["0", "1", "1500m", "64Mi", "100M", "200Mi", "129e6", "512Mi", "1Gi", "2.5Gi"]


def sized_spec(dice, namespace):
    spec = {"containers": [_container(dice, f"main-{n}") for n in range(dice.pick(1, 1, 1, 2, 3))]}
    if dice.uses("init containers"):
        spec["initContainers"] = [
            _container(dice, f"init-{n}") | dice.maybe(0.5, restartPolicy="Always")
            for n in range(dice.randint(1, 3))
        ]
    containers = spec["containers"] + spec.get("initContainers", [])
    if dice.uses("host ports"):
        for port, container in zip(dice.some([80, 443, 53]), dice.some(containers, 2, 2), strict=False):
            address = dice.maybe(0.5, hostIP=dice.pick("0.0.0.0", "127.0.0.1", "127.0.0.2", "::"))
            protocol = dice.maybe(0.3, protocol=dice.pick("UDP", "SCTP"))
            container["ports"] = [{"containerPort": port, "hostPort": port, **address, **protocol}]
        if dice.chance(0.2):
            spec["hostNetwork"] = True
            for port in (port for container in containers for port in container.get("ports", ())):
                del port["hostPort"]
    if dice.uses("pod-level resources"):
        spec["resources"] = _pod_level(dice, containers, namespace)
    if dice.uses("overhead"):
        spec["runtimeClassName"] = dice.pick("vm", "thin", "picky")
    return spec


def _container(dice, name):
    requests = dice.maybe(0.75, cpu=dice.choice(_CPU), memory=dice.choice(_MEMORY))
    limits = {}
    if dice.uses("large pods"):
        requests |= dice.maybe(0.6, cpu=dice.pick("2", "3", "7", "15"), memory=dice.pick("3Gi", "7Gi", "30G"))
    if dice.uses("ephemeral storage"):
        requests["ephemeral-storage"] = dice.pick("0", "1Gi", "6Gi")
    if dice.uses("extended resources"):
        limits |= {resource: dice.pick("0", "1", "1", "2") for resource in dice.some(EXTENDED)}
    if requests and dice.uses("huge pages") and requests.keys() & {"cpu", "memory"}:
        limits["hugepages-2Mi"] = dice.pick("2Mi", "32Mi", "512Mi")
    if "cpu" not in requests and dice.chance(0.2):
        limits["cpu"] = dice.choice(_CPU)
    return {
        "name": name,
        "image": dice.choice(_IMAGES),
        "resources": {"requests": requests, "limits": limits},
    }


def _pod_level(dice, containers, namespace):
    """The API server wants at least what the containers ask for together.

    Given pod-level limits, it works out the missing requests before it rounds the containers' and before a
    LimitRange adds to them, and would then refuse its own figures. So such pods leave none missing.
    """

    def total(name):
        asked = (DEFAULT_REQUESTS | c["resources"]["limits"] | c["resources"]["requests"] for c in containers)
        return sum(Quantity(amounts.get(name, "0")).milli for amounts in asked)

    amounts = {
        "cpu": f"{total('cpu') + dice.pick(0, 100, 1000)}m",
        "memory": str(total("memory") // 1000 + dice.pick(9, 2**20, 2**30)),
    }
    chosen = {name: amounts[name] for name in dice.some(amounts)}
    may_grow = namespace == LIMITED or str(containers).count("0.0015") > 1
    if may_grow and total("hugepages-2Mi"):  # the containers' huge pages become a pod-level limit
        chosen = amounts
    if total("hugepages-2Mi") and dice.chance(0.5):
        pages = {"hugepages-2Mi": str(total("hugepages-2Mi") // 1000 + 2**22)}
        return {"requests": chosen | pages, "limits": pages}
    return {"limits" if dice.chance(0.33) and not may_grow else "requests": chosen}


def some_amounts(dice):
    return dice.maybe(0.8, cpu=dice.choice(_CPU), memory=dice.choice(_MEMORY))


def resize_status(dice, spec):
    """The status of a pod whose containers have other resources than its spec now asks for."""

    def of(container):
        known = dice.maybe(
            0.8, resources={"requests": some_amounts(dice)}, allocatedResources=some_amounts(dice)
        )
        return {"name": container["name"], "image": container["image"], **known}

    pending = {"type": "PodResizePending", "status": "True", "reason": dice.pick("Infeasible", "Deferred")}
    return {
        "containerStatuses": [of(container) for container in spec["containers"]],
        "initContainerStatuses": [of(container) for container in spec.get("initContainers", [])],
        **dice.maybe(0.6, conditions=[pending]),
    }
