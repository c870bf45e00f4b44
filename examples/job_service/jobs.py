"""Jobs and machines as Kubernetes objects. Each attempt at a job is a pod; there is no other record."""

from contextlib import suppress

from pydantic import BaseModel, Field

from hostler import Cluster, Conflict, NotFound
from hostler.objects import Pod

NAME = r"^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$"
DEVICES_API = "resource.k8s.io/v1"
SET_UP = [
    {"apiVersion": DEVICES_API, "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {}},
    {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "urgent"},
        "value": 100,
    },
]


class Job(BaseModel, extra="forbid"):
    name: str = Field(pattern=NAME)
    command: list[str] = Field(min_length=1)
    cpu: int = Field(1, ge=1)
    gpus: int = Field(0, ge=0, le=32)
    urgent: bool = False
    attempt: int = Field(1, ge=1)

    @classmethod
    def of(cls, pod: Pod) -> "Job":
        return cls.model_validate_json(pod.metadata.annotations["job"])

    def pod(self) -> dict:
        container = {"name": "job", "image": "none", "resources": {"requests": {"cpu": self.cpu}}}
        spec = {"schedulerName": "hostler", "restartPolicy": "Never", "containers": [container]}
        if self.urgent:
            spec["priorityClassName"] = "urgent"
        if self.gpus:
            spec["resourceClaims"] = [{"name": "gpus", "resourceClaimTemplateName": f"gpus-{self.gpus}"}]
        metadata = {
            "name": f"{self.name}.{self.attempt}",
            "labels": {"job": self.name},
            "annotations": {"job": self.model_dump_json()},
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def claim_templates(self) -> list[dict]:
        request = {"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": self.gpus}}
        template = {
            "apiVersion": DEVICES_API,
            "kind": "ResourceClaimTemplate",
            "metadata": {"name": f"gpus-{self.gpus}"},
            "spec": {"spec": {"devices": {"requests": [request]}}},
        }
        return [template] if self.gpus else []


class Machine(BaseModel, extra="forbid"):
    name: str = Field(pattern=NAME)
    cpu: int = Field(ge=1)
    gpus: int = Field(0, ge=0, le=128)

    def node(self) -> dict:
        room = {"cpu": self.cpu, "pods": 110}
        status = {"capacity": room, "allocatable": room}
        return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.name}, "status": status}

    def slices(self) -> list[dict]:
        spec = {
            "driver": "gpu.example.com",
            "nodeName": self.name,
            "pool": {"name": self.name, "generation": 1, "resourceSliceCount": 1},
            "devices": [{"name": str(index)} for index in range(self.gpus)],
        }
        gpus = {
            "apiVersion": DEVICES_API,
            "kind": "ResourceSlice",
            "metadata": {"name": self.name},
            "spec": spec,
        }
        return [gpus] if self.gpus else []


async def create_missing(cluster: Cluster, documents: list[dict]) -> None:
    for document in documents:
        with suppress(Conflict):
            await cluster.create(document)


async def attempts_of(cluster: Cluster, name: str) -> list[Pod]:
    pods = [pod for pod in (await cluster.list(Pod)).items if pod.metadata.labels.get("job") == name]
    return sorted(pods, key=lambda pod: Job.of(pod).attempt)


async def cancel_job(cluster: Cluster, name: str) -> None:
    """The mark keeps a pod that is stopping already from being followed by another attempt. One may be made
    meanwhile, so it looks again."""
    done = set()
    while pods := [pod for pod in await attempts_of(cluster, name) if pod.metadata.uid not in done]:
        for pod in pods:
            done.add(pod.metadata.uid)
            with suppress(NotFound):
                await cluster.patch(Pod, pod.key, {"metadata": {"annotations": {"cancelled": "true"}}})
                await cluster.delete(Pod, pod.key)


async def submit_again(cluster: Cluster, pod: Pod) -> None:
    """Make the next attempt, unless the job is cancelled before or meanwhile."""
    job = Job.of(pod)
    again = job.model_copy(update={"attempt": job.attempt + 1}).pod()
    with suppress(NotFound):  # Another replica has dealt with it.
        if not await _is_cancelled(cluster, pod):
            await create_missing(cluster, [again])
        if await _is_cancelled(cluster, pod):
            await cluster.delete(Pod, pod.sibling_key(again["metadata"]["name"]))


async def _is_cancelled(cluster: Cluster, pod: Pod) -> bool:
    current = await cluster.get(Pod, pod.key)
    if current.metadata.uid != pod.metadata.uid:
        raise NotFound(f"{pod.key} is a later job's")
    return "cancelled" in current.metadata.annotations


def status_of(pod: Pod) -> dict:
    scheduled = pod.status.condition("PodScheduled")
    return {
        "phase": "Stopping" if pod.metadata.deletion_timestamp else pod.status.phase,
        "attempt": Job.of(pod).attempt,
        "machine": pod.spec.node_name,
        "message": scheduled.message if scheduled else "",
        "output": f"runs/{pod.metadata.uid}/output",
    }
