"""A whole random cluster, with the probe pods to be judged against it."""

from datetime import UTC, datetime, timedelta

from hostler.objects.features import DEFAULT_FEATURES
from tests.cluster.differential.devices import Devices
from tests.cluster.differential.dice import Dice
from tests.cluster.differential.fixtures import DELETED, NAMESPACES, POD_LABELS, PRIORITIES, document
from tests.cluster.differential.later import add_later_features
from tests.cluster.differential.nodes import node
from tests.cluster.differential.profiles import profiles
from tests.cluster.differential.sizes import resize_status, sized_spec
from tests.cluster.differential.storage import Storage
from tests.cluster.differential.wishes import pod_selector, wishes

_PROBES = 80
_CONTROLLERS = ["ReplicaSet", "StatefulSet", "ReplicationController"]
_CROWDED = {
    "few pods": 0.9,
    "large pods": 0.2,
    **dict.fromkeys(["required affinity", "required node affinity", "node selectors", "taints"], 0.05),
    **dict.fromkeys(["extended resources", "huge pages", "ephemeral storage"], 0.05),
}
"""Every fifth cluster is full, and has few obstacles that preemption cannot remove."""


class Scenario:
    """`documents` includes the probes, each behind a scheduling gate. `probes` has their keys.

    Every second cluster has volumes and every third devices, so that a few seeds cover both. Without the
    device API in `features`, there are neither devices nor storage scores.
    """

    def __init__(self, seed, features=DEFAULT_FEATURES):
        is_crowded, is_old = seed % 5 == 4, not features.has("DynamicResourceAllocation")
        dice = self._dice = Dice(seed, _CROWDED if is_crowded else {})
        self._nodes = [f"node-{n}" for n in range(dice.pick(3, 6, 9, 12, 16, 24))]
        self.scores_storage = dice.chance(0.15) and not is_old
        self.profiles = profiles(dice, self._nodes, scores_storage=self.scores_storage)
        self._storage = Storage(dice, self._nodes, scored=self.scores_storage) if seed % 2 else None
        self._devices = Devices(dice, self._nodes) if seed % 3 == 2 and not is_old else None
        self._namespaces = dice.pick(["default"], ["default", "default", "red", "blue"], list(NAMESPACES))
        self._controllers = [self._controller(n) for n in range(dice.randint(0, 4))]
        # Start times all differ, which leaves kube-scheduler no tie among victims to break at random.
        starts = dice.sample(range(100_000), len(self._nodes) * (6 if is_crowded else dice.pick(1, 3, 3, 6)))
        probes = [self._probe(n) for n in range(_PROBES)]
        self.probes = [f"{pod['metadata']['namespace']}/{pod['metadata']['name']}" for pod in probes]
        self.documents = [
            *(node(dice, name) for name in self._nodes),
            *self._controllers,
            *(self._service(n) for n in range(dice.randint(0, 3))),
            *(self._budget(n) for n in range(4 if is_crowded else dice.pick(0, 1, 4))),
            *(self._placed(n, start_s) for n, start_s in enumerate(starts)),
            *(self._nominated(n) for n in range(dice.pick(0, 0, 1, 4))),
            *probes,
        ]
        for source in filter(None, [self._storage, self._devices]):
            self.documents += source.documents
        if not features.has("VolumeAttributesClass"):  # the server would drop it, and a file's is obeyed
            for each in self.documents:
                each.get("spec", {}).pop("volumeAttributesClassName", None)
        add_later_features(Dice(-seed, {}), self.documents, features)

    def _labels(self, probability):
        return self._dice.maybe(probability, **{key: self._dice.choice(v) for key, v in POD_LABELS.items()})

    def _pod(self, name):
        dice = self._dice
        namespace, metadata = dice.choice(self._namespaces), {"labels": self._labels(0.8)}
        if self._controllers and dice.chance(0.3):
            owner = dice.choice(self._controllers)
            reference = {
                "apiVersion": owner["apiVersion"],
                "kind": owner["kind"],
                "controller": dice.chance(0.9),
            }
            metadata["ownerReferences"] = [{**reference, "name": owner["metadata"]["name"], "uid": "any"}]
        spec = sized_spec(dice, namespace) | wishes(dice, self._nodes)
        spec |= dice.maybe(0.75, priorityClassName=dice.choice(list(PRIORITIES)))
        if self._storage and dice.chance(0.5):
            spec["volumes"] = self._storage.volumes(name, namespace)
        return document("Pod", name, namespace, metadata=metadata, spec=spec)

    def _placed(self, number, start_s):
        dice, pod = self._dice, self._pod(f"placed-{number}")
        pod["spec"]["nodeName"] = "absent" if dice.chance(0.02) else dice.choice(self._nodes)
        started = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=start_s)
        phase = dice.pick("Succeeded", "Failed") if dice.chance(0.04) else "Running"
        pod["status"] = {"phase": phase, "startTime": started.isoformat()}
        if dice.uses("resizing"):
            pod["status"] |= resize_status(dice, pod["spec"])
        if dice.uses("terminating") and phase == "Running":
            pod["metadata"] |= DELETED
        return pod

    def _nominated(self, number):
        """It fits nowhere and preempts nobody, so it keeps its nomination."""
        dice, pod = self._dice, self._pod(f"nominated-{number}")
        pod["spec"]["nodeSelector"] = {"no": "where"}
        pod["spec"]["priorityClassName"] = f"{dice.choice(list(PRIORITIES))}-meek"
        return pod | {"status": {"nominatedNodeName": dice.choice(self._nodes)}}

    def _probe(self, number):
        dice, pod = self._dice, self._pod(f"probe-{number}")
        spec = pod["spec"]
        spec["schedulerName"] = dice.choice([self.profiles[0], *self.profiles])["schedulerName"]
        spec["schedulingGates"] = [{"name": "test/turn"}]
        if "priorityClassName" in spec and dice.chance(0.05):
            spec["priorityClassName"] += "-meek"
        elif dice.chance(0.03):
            spec["priorityClassName"] = "system-node-critical"
        if self._devices and dice.chance(0.6):
            claims = self._devices.claims(pod["metadata"]["namespace"])
            spec["resourceClaims"] = list({claim["resourceClaimName"]: claim for claim in claims}.values())
        if dice.uses("nominated probes") and dice.chance(0.3):
            pod["status"] = {"nominatedNodeName": dice.choice(self._nodes)}
        return pod

    def _controller(self, number):
        dice, labels = self._dice, self._labels(0.4) or {"app": "web"}
        kind = dice.choice(_CONTROLLERS)
        template = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "main", "image": "app:1"}]},
        }
        selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
        spec = {"replicas": 0, "selector": selector, "template": template}
        return document(kind, f"owner-{number}", dice.choice(self._namespaces), spec=spec)

    def _service(self, number):
        spec = {"clusterIP": "None", "selector": self._labels(0.4)}
        return document("Service", f"service-{number}", self._dice.choice(self._namespaces), spec=spec)

    def _budget(self, number):
        dice = self._dice
        disrupted = {f"placed-{n}": "2025-01-01T00:00:00Z" for n in dice.some(range(10), 0, 2)}
        status = {"disruptionsAllowed": dice.pick(0, 0, 1, 2), "disruptedPods": disrupted}
        spec = {"minAvailable": 1, **dice.maybe(0.9, selector=pod_selector(dice))}
        namespace = dice.choice(self._namespaces)
        return document("PodDisruptionBudget", f"budget-{number}", namespace, spec=spec, status=status)
