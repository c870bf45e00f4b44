"""What versions after 1.34 bring, added to a finished scenario so that the rest of it stays the same."""

from tests.cluster.differential.fixtures import EXTENDED, IMAGE_MEBIBYTES
from tests.cluster.differential.sizes import some_amounts

_DECLARED = ["RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport"]
_RESTART_ALL = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}


def add_later_features(dice, documents, features):
    if not features.has("DRAPoolValidation"):
        return
    for document in documents:
        if add := _BY_KIND.get(document["kind"]):
            add(dice, document, features)


def _node(dice, node, features):
    node["status"]["declaredFeatures"] = sorted(dice.some(_DECLARED, 0, 2))


def _pod(dice, pod, features):
    spec = pod["spec"]
    if dice.chance(0.15):
        image = {"name": "data-image", "image": {"reference": dice.choice(list(IMAGE_MEBIBYTES))}}
        spec["volumes"] = [*spec.get("volumes", ()), image]
    if features.has("NodeDeclaredFeatures") and "nodeName" not in spec and dice.chance(0.1):
        spec["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": [_RESTART_ALL]}
    if "nodeName" in spec and dice.chance(0.7 if "resources" in spec else 0.1):
        resources = {"requests": some_amounts(dice)}
        pod["status"] |= dice.maybe(0.8, resources=resources, allocatedResources=some_amounts(dice))


def _device_class(dice, device_class, features):
    device_class["spec"] |= dice.maybe(
        0.6, extendedResourceName=EXTENDED[device_class["metadata"]["name"] == "link"]
    )


def _slice(dice, piece, features):
    spec = piece["spec"]
    if dice.chance(0.08):
        spec["pool"] = spec["pool"] | {"resourceSliceCount": spec["pool"]["resourceSliceCount"] + 1}
    for device in spec["devices"]:
        if dice.chance(0.15):
            device["taints"] = [{"key": "worn", "effect": dice.pick("NoSchedule", "NoExecute", "None")}]
        if dice.chance(0.15):
            device |= {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
        device |= dice.maybe(0.25, allowMultipleAllocations=True)
    if dice.chance(0.15):
        spec["devices"][0]["name"] = "twin"  # twice in a pool makes it invalid


def _claim(dice, claim, features):
    for request in () if "status" in claim else claim["spec"]["devices"]["requests"]:
        for option in request.get("firstAvailable") or [request["exactly"]]:
            option |= dice.maybe(0.3, tolerations=[{"key": "worn", "operator": "Exists"}])
            option |= dice.maybe(0.25, capacity={"requests": {"memory": dice.pick("8Gi", "30Gi")}})


_BY_KIND = {
    "Node": _node,
    "Pod": _pod,
    "DeviceClass": _device_class,
    "ResourceSlice": _slice,
    "ResourceClaim": _claim,
}
