"""Pods keep the fields that scheduling does not read, however they come in."""

import json
import math

import anyio
import pytest

from hostler import DurableCluster, EmbeddedCluster, load_config
from hostler.cli import serve
from hostler.cli.options import Options
from hostler.cluster.embedded.documents import overlaid
from hostler.manifests import load
from hostler.objects import KINDS, Pod
from hostler.service.written import read_written
from hostler.testing import make_node
from tests.service.desk import deployment, serving

PORTS = [{"containerPort": 80, "name": "web"}, {"containerPort": 53, "protocol": "UDP", "name": "dns"}]


def pod(command="run", **spec):
    container = {"name": "main", "image": "app", "command": [command], "ports": PORTS}
    spec["containers"] = [container]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}


def workload(kind, command="run"):
    document = deployment(replicas=1) | {"apiVersion": KINDS[kind].api_version, "kind": kind}
    template = document["spec"]["template"] | {"spec": pod(command)["spec"]}
    document["spec"] = {"selector": document["spec"]["selector"], "template": template}
    if kind.endswith("Job"):
        template["spec"]["restartPolicy"] = "Never"
        job = {"template": template}
        document["spec"] = job if kind == "Job" else {"schedule": "0 * * * *", "jobTemplate": {"spec": job}}
    return document


async def commands(cluster):
    await anyio.sleep(15)
    documents = [await cluster.get_document(Pod, each.key) for each in cluster.objects(Pod)]
    containers = [each["spec"]["containers"][0] for each in documents]
    assert all(each["ports"] == PORTS for each in containers)
    return {each["command"][0] for each in containers}


@pytest.mark.parametrize("way", ["posted", "created"])
@pytest.mark.parametrize("kind", ["Job", "CronJob", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"])
async def test_a_workload_s_pods_have_its_command_even_after_a_restart(virtual_time, tmp_path, kind, way):
    with DurableCluster(tmp_path / "state.db", [make_node()]) as cluster:
        async with serving(cluster=cluster) as desk:
            if way == "posted":
                (await desk.http.post("/api/objects", json=workload(kind))).raise_for_status()
            else:
                await cluster.create(workload(kind))
                await anyio.sleep(3600 if kind == "CronJob" else 0)
            assert await commands(cluster) == {"run"}
    with DurableCluster(tmp_path / "state.db") as cluster:
        async with serving(cluster=cluster) as desk:
            for each in cluster.objects(Pod):
                await cluster.delete(Pod, each.key)
            assert await commands(cluster) == {"run"}
            assert "command" in json.dumps(await desk.get(f"/api/objects/{kind}/default/web"))
            await cluster.delete(KINDS[kind], "default/web")
            assert (await commands(cluster), cluster.storage.documents) == (set(), {})


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
async def test_a_new_command_is_rolled_out(virtual_time, kind):
    async with serving([make_node()]) as desk:
        for command in "old", "new", "old":
            (await desk.http.post("/api/objects", json=workload(kind, command))).raise_for_status()
            assert await commands(desk.cluster) == {command}


@pytest.mark.parametrize("is_durable", [False, True])
async def test_pods_from_files_keep_their_commands(virtual_time, tmp_path, is_durable):
    (folder := tmp_path / "in").mkdir()
    (folder / "pods.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [pod("bare")]})
    )
    (folder / "job.yaml").write_text(json.dumps(workload("Job", "job")))
    state, objects = tmp_path / "state.db" if is_durable else None, load([folder]).objects
    for _ in range(2):
        async with serve._cluster(
            Options(files=[str(folder)]),
            load_config(None),
            objects,
            state,
            in_cluster=False,
            shadow=False,
            kubelet=False,
        ) as cluster:
            assert await commands(cluster) == {"bare", "job"}


def test_files_whose_commands_are_lost_are_named(tmp_path):
    (path := tmp_path / "pod.json").write_text(json.dumps(pod() | {"metadata": {"generateName": "web-"}}))
    for name, limit, reason in ("-", math.inf, "twice"), (path, 1, "large"), (path, math.inf, "generateName"):
        documents, [warning] = read_written([str(name)], limit)
        assert (documents, warning.endswith(reason)) == ({}, True)


async def test_a_gate_that_is_removed_does_not_come_back():
    cluster = EmbeddedCluster()
    await cluster.create(pod(schedulingGates=[{"name": "wait"}]))
    await cluster.patch(Pod, "default/web", {"spec": {"schedulingGates": None}})
    assert "schedulingGates" not in (await cluster.get_document(Pod, "default/web"))["spec"]


def test_an_item_is_not_mixed_with_another_that_had_its_position():
    stored = [{"key": "added"}, {"key": "own"}]
    assert overlaid([{"key": "own", "tolerationSeconds": 5}], stored) == stored
