"""``hostler serve --state`` is killed under load, again and again on one file, and must keep its word.

A seed picks the load and the moment. ``HOSTLER_CRASH_SEEDS=0:50`` runs those in place of the usual ones.
"""

import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from random import Random

import httpx

from hostler.manifests import dump
from hostler.objects import ResourceClaimTemplate, from_data, to_document
from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import Program, free_port, wait_until
from tests.embedded.test_durable import query
from tests.plugins.dynamic_resources.builders import asks, devices, make_class, make_slice, want
from tests.seeds import seeds

NODES, GPUS, CLIENTS, MOST_JOBS = 6, 4, 4, 8
"""`MOST_JOBS` is for each client. Together they want more GPUs than there are."""


def machines():
    yield make_class()
    for size in 1, 2:
        template = {
            "metadata": {"name": f"gpus-{size}", "namespace": "default"},
            "spec": {"spec": asks(want(size))},
        }
        yield from_data(ResourceClaimTemplate, template)
    for number in range(NODES):
        yield from (make_node(f"node-{number}"), make_slice(f"node-{number}", devices(GPUS)))


def job(name, size):
    claims = [{"name": "gpus", "resourceClaimTemplateName": f"gpus-{size}"}]
    document = to_document(make_pod(name, resource_claims=claims))
    document["spec"]["containers"][0]["command"] = ["run", name]
    return document


class Promises:
    """What the service has acknowledged or announced, by pod. A request with no answer is in none."""

    def __init__(self):
        self.created, self.finished, self.deleting, self.deleted = set(), set(), set(), set()
        self.bound = {}

    def hear(self, events):
        for event in events:
            if event["type"] == "bound":
                place = event["node"], sorted((each["pool"], each["device"]) for each in event["devices"])
                name = event["pod"].removeprefix("default/")
                assert place[1], event
                assert self.bound.setdefault(name, (event["uid"], place))[1] == place, f"{name} has moved"


def read_events(http, promises):
    with suppress(httpx.TransportError):
        answer = http.get("/api/events").raise_for_status().json()
        while True:
            promises.hear(answer["events"])
            after = {"after": answer["cursor"], "wait_s": 5}
            answer = http.get("/api/events", params=after).raise_for_status().json()


def run_jobs(http, promises, random, prefix, jobs):
    """Submit jobs, and end them in each of the ways that a job can end."""
    with suppress(httpx.TransportError):
        for number in count():
            if len(jobs) < MOST_JOBS:
                name = f"{prefix}-{number}"
                http.post("/api/objects", json=job(name, random.choice([1, 2]))).raise_for_status()
                promises.created.add(name)
                jobs.append(name)
            else:
                end_job(http, promises, random, jobs.pop(random.randrange(len(jobs))))


def end_job(http, promises, random, name):
    def report(word):
        http.post(f"/api/pods/default/{name}/{word}?uid={promises.bound[name][0]}").raise_for_status()

    if name in promises.bound:
        report("started")
        if random.random() < 0.5:
            report("succeeded")
            promises.finished.add(name)
            return
    promises.deleting.add(name)
    http.delete(f"/api/objects/Pod/default/{name}").raise_for_status()
    if name in promises.bound:
        report("stopped")
        promises.deleted.add(name)


def stored(path):
    """Pods by name, and the devices that are allocated to each. One query reads both."""
    rows = query(path, "SELECT kind, body FROM objects WHERE kind IN ('Pod', 'ResourceClaim')")
    objects, pods, held = [(kind, json.loads(body)) for kind, body in rows], {}, {}
    for kind, each in objects:
        if kind == "Pod":
            pods[each["metadata"]["name"]] = each
        elif allocation := each.get("status", {}).get("allocation"):
            owner = each["metadata"]["ownerReferences"][0]["name"]
            found = [(result["pool"], result["device"]) for result in allocation["devices"]["results"]]
            held[owner] = sorted(held.get(owner, []) + found)
    return pods, held


def is_running(pod):
    return pod["spec"].get("nodeName") and pod["status"]["phase"] in ("Pending", "Running")


def check(http, path, promises):
    def has_no_leak():
        pods, held = stored(path)
        return held.keys() == {name for name, pod in pods.items() if is_running(pod)} and (pods, held)

    pods, held = wait_until(has_no_leak, 30)
    assert promises.created - promises.deleting <= pods.keys()
    assert not promises.deleted & pods.keys()
    kept = promises.finished - promises.deleting
    assert all(pods[name]["status"]["phase"] == "Succeeded" for name in kept)
    assert max(Counter(device for each in held.values() for device in each).values(), default=1) == 1
    for name in promises.bound.keys() & pods.keys():
        node, given = promises.bound[name][1]
        assert (pods[name]["spec"]["nodeName"], held.get(name, given)) == (node, given)
    for name in held:
        shown = http.get(f"/api/objects/Pod/default/{name}").json()
        assert shown["spec"]["containers"][0]["command"] == ["run", name]
    return pods


def test_kill_9_loses_no_object_moves_no_pod_and_leaks_no_device(tmp_path, capsys):
    (tmp_path / "machines.json").write_bytes(dump(list(machines())))
    path, port, promises = tmp_path / "state.db", free_port(), Promises()
    command = [sys.executable, "-m", "hostler", "serve", "--no-kubelet", f"--listen=127.0.0.1:{port}"]
    command += ["--state", path, "-f", tmp_path / "machines.json"]

    def is_ready():
        assert server.poll() is None, server.log.read_text()
        with suppress(httpx.TransportError):
            return http.get("/readyz").is_success

    for seed in [*seeds("HOSTLER_CRASH_SEEDS", "0:2"), None]:
        server = Program(command, tmp_path / "log")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as http:
            try:
                wait_until(is_ready)
                pods = check(http, path, promises)
                if seed is not None:
                    left = [name for name, pod in pods.items() if pod["status"]["phase"] != "Succeeded"]
                    load_until_killed(server, http, promises, seed, left)
            finally:
                server.stop()
    assert "Traceback" not in server.log.read_text()
    with capsys.disabled():
        counts = {name: len(each) for name, each in vars(promises).items()}
        print(f"\nkept through the kills: {counts}")


def load_until_killed(server, http, promises, seed, left):
    random, before = Random(seed), len(promises.bound)
    with ThreadPoolExecutor(CLIENTS + 1) as threads:
        try:
            work = [threads.submit(read_events, http, promises)]
            for client in range(CLIENTS):
                jobs, own = left[client::CLIENTS], Random(random.random())
                work.append(threads.submit(run_jobs, http, promises, own, f"job-{seed}-{client}", jobs))
            wait_until(lambda: len(promises.bound) > before or any(each.done() for each in work))
            time.sleep(random.uniform(0, 1))  # the moment of the kill
        finally:
            server.stop()
    for each in work:
        each.result()
