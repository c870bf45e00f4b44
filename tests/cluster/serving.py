"""``hostler serve`` as a process on a `ControlPlane`, the way deploy/ runs it."""

import json
import secrets
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from hostler.objects import Pod, from_data, pod_requests
from tests.cluster.control_plane import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
PODS = "/api/v1/namespaces/default/pods"


class Deployed:
    """One of deploy/'s steps, applied. There is no kubelet, so `start` plays its part."""

    def __init__(self, plane, step=""):
        self.plane = plane
        plane.kubectl("apply", "-k", str(DEPLOY / step))
        token = plane.kubectl("create", "token", "hostler", "-n", "kube-system").strip()
        self.kubeconfig = plane.write_kubeconfig("hostler", {"token": token})
        pod = plane.request("GET", "/apis/apps/v1/namespaces/kube-system/deployments/hostler")
        pod = pod["spec"]["template"]["spec"]
        self._arguments = pod["containers"][0]["args"]
        mounted = f"/api/v1/namespaces/kube-system/configmaps/{pod['volumes'][0]['configMap']['name']}"
        self._config = plane.request("GET", mounted)["data"]["hostler.toml"]

    def start(self, *more_arguments, more_config="", verify=True):
        """A replica that has listed the cluster. It has the Deployment's arguments, but is on loopback."""
        config = self.plane.directory / f"hostler-{secrets.token_hex(4)}.toml"
        config.write_text(self._config + more_config)
        here = {
            "--in-cluster": f"--kubeconfig={self.kubeconfig}",
            "--listen": "--listen=127.0.0.1:0",
            "--config": f"--config={config}",
        }
        arguments = [here.get(argument.partition("=")[0], argument) for argument in self._arguments]
        command = [Path(sys.executable).with_name("hostler"), *arguments, *more_arguments]
        return Replica(self.plane.run(command, log=config.with_suffix(".log")), config, verify)


class Replica:
    def __init__(self, process, config, verify=True):
        self.process, self.config = process, config
        self.url = wait_until(lambda: self.logged("listening"))[0]["url"]
        self._http = httpx.Client(
            base_url=self.url, timeout=60, trust_env=False, verify=verify, headers={"Connection": "close"}
        )
        wait_until(self._is_ready)

    def _is_ready(self):
        return self.logged("new role") and self.get("/readyz").is_success

    def logged(self, event):
        text, entries = self.process.log.read_text(), []
        assert self.process.poll() in (None, 0), text
        for line in text.splitlines():
            with suppress(ValueError):  # the last may be half written
                entries.append(json.loads(line))
        return [entry for entry in entries if event in entry["event"]]

    def get(self, path, **options):
        return self._http.get(path, **options)

    def post(self, path, **options):
        return self._http.post(path, **options)

    @property
    def role(self):
        return self.get("/api/statistics").json().get("role")

    def metric(self, name, /, **labels):
        return total(self.get("/metrics").text, name, **labels)


@contextmanager
def lease_withheld(plane, name):
    """Schedulers that start in the block list the cluster, and bind nothing until it ends."""
    spec = {"holderIdentity": "somebody", "leaseDurationSeconds": 3600}
    plane.request("POST", LEASES, {"metadata": {"name": name}, "spec": spec})
    yield
    plane.request("PATCH", f"{LEASES}/{name}", {"spec": {"holderIdentity": ""}})


def total(metrics, name, /, **labels):
    """The sum of a metric's samples that have these labels."""
    lines = "\n".join(line for line in metrics.splitlines() if line.startswith(name))
    samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def any_pod(plane, *, bound):
    selector = "spec.nodeName!%3D" if bound else "spec.nodeName%3D"
    return bool(plane.request("GET", f"/api/v1/pods?limit=1&fieldSelector={selector}")["items"])


def node_of(plane, name):
    return plane.request("GET", f"{PODS}/{name}")["spec"].get("nodeName")


def cpu_milli_by_node(plane):
    """From the API server's pods. Pending ones count under ""."""
    taken = Counter()
    for document in plane.request("GET", PODS)["items"]:
        spec = from_data(Pod, document).spec
        taken[spec.node_name] += pod_requests(spec)["cpu"]
    return taken
