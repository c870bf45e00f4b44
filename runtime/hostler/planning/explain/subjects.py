"""The pods that some names stand for. A name is a pod's, or a workload's as kubectl writes it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from hostler.errors import InputError
from hostler.objects import Object, Pod
from hostler.planning.as_it_is import is_pending
from hostler.workloads.ownership import WORKLOADS, Ownership, address_of, owner_address, workload_address

_SHORT_NAMES = {
    "po": "Pod",
    "deploy": "Deployment",
    "rs": "ReplicaSet",
    "rc": "ReplicationController",
    "sts": "StatefulSet",
    "ds": "DaemonSet",
    "cj": "CronJob",
}
_KINDS = _SHORT_NAMES | {
    word: kind.__name__ for kind in (Pod, *WORKLOADS) for word in (kind.__name__.lower(), kind.plural)
}


def chosen(objects: Iterable[Object], names: Sequence[str], namespace: str | None = None) -> list[Pod]:
    """With no names, every pending pod. A workload stands for its pending pods, or for all if none is.

    A name with no namespace is looked for in `namespace`, or else everywhere. ``job/x`` could be a Job or a
    pod in the namespace ``job``: the pod comes first, unless `namespace` is given. Raises `InputError`.
    """
    objects = list(objects)
    if not names:
        return [obj for obj in objects if isinstance(obj, Pod) and is_pending(obj)]
    directory = _Directory(objects, namespace)
    return list({pod.key: pod for name in names for pod in directory.find(name)}.values())


class _Directory:
    def __init__(self, objects: list[Object], namespace: str | None) -> None:
        self._objects, self._namespace = objects, namespace
        self._pods = {obj.key: obj for obj in objects if isinstance(obj, Pod)}
        self._by_kind: dict[str, dict[str, list[Pod]]] = {
            "Pod": {key: [pod] for key, pod in self._pods.items()}
        }

    def find(self, name: str) -> list[Pod]:
        word, slash, rest = name.partition("/")
        kind = _KINDS.get(word.lower().partition(".")[0]) if slash else None
        if kind is None:
            return self._one("Pod", name)
        if name in self._pods and not (self._namespace and self._matches(kind, rest)):
            return [self._pods[name]]
        pods = [pod for pod in self._one(kind, rest) if kind == "Pod" or not pod.finished]
        if not pods:
            raise InputError(f"{kind} {self._matches(kind, rest)[0]} has no pod that runs or waits to")
        return list(filter(is_pending, pods)) or pods

    def _one(self, kind: str, name: str) -> list[Pod]:
        keys, noun = self._matches(kind, name), kind if kind != "Pod" else "pod"
        if len(keys) > 1:
            how = f"as in {keys[0]!r}" if kind == "Pod" else f"as with -n {keys[0].partition('/')[0]}"
            raise InputError(f"there are {len(keys)} {noun}s called {name!r}; say which, {how}")
        if not keys:
            where = f" in the namespace {self._namespace}" if self._namespace and "/" not in name else ""
            raise InputError(f"there is no {noun} {name!r}{where}{_hint(name, self._of_kind(kind))}")
        return self._of_kind(kind)[keys[0]]

    def _matches(self, kind: str, name: str) -> list[str]:
        known = self._of_kind(kind)
        if "/" in name or self._namespace:
            key = name if "/" in name else f"{self._namespace}/{name}"
            return [key] if key in known else []
        return [key for key in known if key.partition("/")[2] == name]

    def _of_kind(self, kind: str) -> dict[str, list[Pod]]:
        """Each one's pods, by its key."""
        if kind not in self._by_kind:
            found = (each for each in _pods_by_owner(self._objects).items() if each[0].startswith(f"{kind} "))
            self._by_kind[kind] = {address.partition(" ")[2]: pods for address, pods in found}
        return self._by_kind[kind]


def _pods_by_owner(objects: list[Object]) -> dict[str, list[Pod]]:
    """By address. Pods alone still show their owners, and their ReplicaSets' names show Deployments."""
    ownership, found = Ownership(), defaultdict[str, list[Pod]](list)
    for obj in objects:
        if isinstance(obj, WORKLOADS):
            ownership.workload_changed(None, obj)
            found[address_of(obj)] = []
    for pod in (obj for obj in objects if isinstance(obj, Pod)):
        ownership.pod_changed(None, pod)
        found[address := ownership.owner_of(pod) or owner_address(pod)].append(pod)
        if owner := ownership.workloads.get(address):
            found[owner_address(owner)].append(pod)
        elif (deployment := workload_address(pod)) != address:
            found[deployment].append(pod)
    return found


def _hint(name: str, keys: Collection[str]) -> str:
    spellings = {key if "/" in name else key.partition("/")[2]: key for key in keys}
    near = [each for each in spellings if each.startswith(name)] or get_close_matches(name, spellings, 1, 0.4)
    return f"; did you mean {spellings[min(near, key=len)]!r}?" if near else ""
