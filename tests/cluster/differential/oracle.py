"""What the real kube-scheduler makes of each probe, with the cluster left as it was.

The scheduler's user may read everything and write nothing. So it filters, scores and picks victims as ever,
but its bindings and evictions are refused, and it takes back what it had assumed. Probes lose their gates
one at a time, and the scheduler's log tells the rest.
"""

import json
import re
import time
from dataclasses import dataclass, field

from tests.cluster.differential.fixtures import LASTING
from tests.cluster.differential.stage import NOW, path_of

API_SERVER_FLAGS = [
    "--disable-admission-plugins=StorageObjectInUseProtection",
    "--enable-priority-and-fairness=false",
]

_LOGGING = "--vmodule=schedule_one=10,default_preemption=5,preemption=5,default_binder=3,framework=4"
_RECORD = re.compile(r'\] "(?P<text>[^"]*)"(?P<fields>.*)')
_FIELD = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*"|\S+)')
_NO_FIT, _ERROR = "Unable to schedule pod; no fit; waiting", "Error scheduling pod; retrying"
_REFUSED_EVICTION = re.compile(r" preemption: pods .* is forbidden: .*")  # 1.32 evicts within the attempt
_RBAC = "rbac.authorization.k8s.io"


@dataclass
class Verdict:
    """`scores` are weighted, by node and plugin, without zeros, and only where there is a choice of nodes."""

    feasible: list = field(default_factory=list)
    scores: dict = field(default_factory=dict)
    message: str = ""
    nominated: str = ""
    victims: list = field(default_factory=list)

    @property
    def outcome(self):
        return "fits" if self.feasible else "preempts" if self.nominated else "stays pending"


class Oracle:
    def __init__(self, plane):
        self._plane = plane
        head = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": "onlooker"}}
        rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "onlooker"},
            "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": "onlooker"}],
        }
        role = {**head, "kind": "ClusterRole", "rules": [rule]}
        plane.create(each for each in LASTING if each["kind"] == "Namespace")
        rest = [each for each in LASTING if each["kind"] != "Namespace"]
        plane.create([*rest, role, {**head, "kind": "ClusterRoleBinding", **binding}])
        self._kubeconfig = plane.write_kubeconfig("onlooker", {"token": plane.token, "as": "onlooker"})

    def verdicts(self, scenario):
        """A `Verdict` for each probe of a scenario that is on the server."""
        config = {
            "profiles": scenario.profiles,
            "percentageOfNodesToScore": 100,
            "podInitialBackoffSeconds": 3600,
            "podMaxBackoffSeconds": 3600,
            "clientConnection": {"kubeconfig": str(self._kubeconfig), "qps": -1},
        }
        gates = ["--feature-gates=StorageCapacityScoring=true"] if scenario.scores_storage else []
        path = self._plane.directory / "oracle.log"
        path.write_bytes(b"")
        scheduler = self._plane.start_scheduler(config, _LOGGING, *gates, log=path)
        try:
            with path.open() as log:
                records = _records(log)
                return {key: self._verdict(key, records) for key in scenario.probes}
        finally:
            scheduler.stop()

    def _verdict(self, key, records):
        path = path_of("Pod", *key.split("/"))
        self._plane.request("PATCH", path, {"spec": {"schedulingGates": None}})
        verdict = _read_attempt(key, records)
        self._plane.request("DELETE", path, NOW)
        return verdict


def _read_attempt(key, records):
    next(text for text, fields in records if text == "Attempting to schedule pod" and fields["pod"] == key)
    verdict, victims, chosen = Verdict(), {}, None
    for text, fields in records:
        if text == "Pod is a potential preemption victim on node":
            victims.setdefault(fields["node"], []).append(fields["pod"])
        elif fields.get("pod") != key:
            continue
        elif text == "Plugin scored node for pod":
            scores = verdict.scores.setdefault(fields["node"], {})
            scores |= {fields["plugin"]: fields["score"]} if fields["score"] else {}
        elif text == "the target node for the preemption is determined":
            verdict.nominated, verdict.victims = fields["node"], sorted(victims[fields["node"]])
        elif text in ("Attempting to bind pod to node", "Plugin failed"):
            chosen = chosen or fields["node"]
        elif text == _ERROR and chosen:
            verdict.feasible = sorted(verdict.scores) or [chosen]
            break
        elif text in (_NO_FIT, _ERROR):
            verdict.message = _REFUSED_EVICTION.sub("", fields["err"])
            break
    return verdict


def _records(log, timeout_s=60):
    """The log's structured lines, as they are written."""
    line, deadline = "", time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        line += log.readline()
        if not line.endswith("\n"):
            time.sleep(0.001)
            continue
        if record := _RECORD.search(line):
            yield record["text"], {name: _value(text) for name, text in _FIELD.findall(record["fields"])}
        line, deadline = "", time.monotonic() + timeout_s
    raise TimeoutError(f"kube-scheduler logged nothing for {timeout_s} s")


def _value(text):
    try:
        return json.loads(text)
    except ValueError:
        return text
