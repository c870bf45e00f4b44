"""What a pod with a one-device claim costs in ``hostler simulate``: a table in docs/performance.md.

    python -m benchmarks.devices [--nodes 500] [--rounds 3]

Each node has ten devices, and there is a pod for each. The command runs with and without the pods, and the
difference in CPU time is theirs. The exit status is 1 unless every pod gets a device of its own.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path

import cyclopts

from benchmarks.offline import hostler
from hostler.objects import Document, to_document
from hostler.testing import make_node, make_pod

DEVICES, DRIVER = 10, "gpu.example.com"


def resource_document(kind: str, name: str, spec: Document) -> Document:
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def cluster(node_count: int, *, unique: bool) -> list[Document]:
    selectors = [{"cel": {"expression": f'device.attributes["{DRIVER}"].model == "a100"'}}]
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    documents = [
        resource_document("DeviceClass", "gpu", {"selectors": selectors}),
        resource_document("ResourceClaimTemplate", "gpu", {"spec": {"devices": {"requests": [request]}}}),
    ]
    for name in (f"node-{number}" for number in range(node_count)):
        devices = []
        for index in range(DEVICES):
            uuid = {"uuid": {"string": f"{name}-{index}"}} if unique else {}
            devices.append({"name": f"gpu-{index}", "attributes": {"model": {"string": "a100"}} | uuid})
        pool = {"name": name, "resourceSliceCount": 1}
        spec = {"driver": DRIVER, "pool": pool, "nodeName": name, "devices": devices}
        documents += to_document(make_node(name, cpu=32)), resource_document("ResourceSlice", name, spec)
    return documents


def pods(count: int) -> list[Document]:
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    return [to_document(make_pod(f"pod-{n}", cpu="100m", resource_claims=claims)) for n in range(count)]


def cpu_s(path: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    hostler("simulate", "-f", path, "-o", "json")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def check(path: Path, pod_count: int) -> None:
    saved = path.with_name("saved.json")
    placed = json.loads(hostler("simulate", "-f", path, "-o", "json", "--save", saved).output)["placed"]
    claims = [item for item in json.loads(saved.read_text())["items"] if item["kind"] == "ResourceClaim"]
    node_of = {row["pod"]: row["node"] for row in placed}
    usable = {
        (result["pool"], result["device"])
        for claim in claims
        for user in claim.get("status", {}).get("reservedFor", ())
        for result in claim["status"]["allocation"]["devices"]["results"]
        if node_of.get(f"default/{user['name']}") == result["pool"]
    }
    if len(usable) != pod_count:
        sys.exit(f"{len(usable)} pods have a device of their own on their node, not {pod_count}")


def main(*, nodes: int = 500, rounds: int = 3) -> None:
    pod_count = DEVICES * nodes
    with tempfile.TemporaryDirectory() as folder:
        empty, full = Path(folder, "empty.json"), Path(folder, "full.json")
        for unique, title in (False, "Identical devices"), (True, "Each with its own UUID attribute"):
            empty.write_text(json.dumps(documents := cluster(nodes, unique=unique)))
            full.write_text(json.dumps(documents + pods(pod_count)))
            check(full, pod_count)
            without_s, with_s = (min(cpu_s(path) for _ in range(rounds)) for path in (empty, full))
            print(f"| {title} | {1000 * (with_s - without_s) / pod_count:.2f} ms |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
