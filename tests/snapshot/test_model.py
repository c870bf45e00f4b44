"""Any sequence of changes, forks, reverts and commits equals a model that forks by copying."""

from collections import Counter
from copy import copy
from random import Random

import pytest
from msgspec.structs import replace

from hostler import Index, PodInfo, PodQuery, SnapshotStore
from hostler.objects import ZONE_LABEL, ResourceClaim, ResourceSlice, Selector
from hostler.snapshot import table
from hostler.snapshot.placement import Placement
from hostler.testing.random_cluster import APPS, random_node, random_pod
from tests.snapshot.samples import claim, piece

NODES, PODS, CLAIMS = [f"n{i}" for i in range(6)], [f"p{i}" for i in range(10)], ["c0", "c1"]


class Census(Index):
    kinds = (ResourceClaim,)

    def __init__(self, snapshot):
        super().__init__(snapshot)
        self.pods, self.claims = Counter(), {}

    def pod_changed(self, pod, node_name, sign):
        self.pods[pod.name, node_name] += sign

    def object_changed(self, old, new):
        assert self.claims.pop((old or new).name, None) == old
        if new:
            self.claims[new.name] = new


class Model:
    def __init__(self):
        self.nodes, self.records, self.claims, self.slices = {}, {}, {}, {}

    def copy(self):
        twin = Model()
        vars(twin).update({name: copy(part) for name, part in vars(self).items()})
        return twin

    def pods_on(self, name):
        return [r.pod for r in self.records.values() if r.node_name == name and not r.nominated]

    def visible_claims(self):
        held = {each.name: each for record in self.records.values() for each in record.held}
        return {name: held.get(name, observed) for name, observed in self.claims.items()}


def change(random, store, model):
    node, pod, claimed = random.choice(NODES), random.choice(PODS), random.choice(CLAIMS)
    match random.randrange(11):
        case 0 | 1:
            model.nodes[node] = random_node(random, node)
            store.put(model.nodes[node])
        case 2:
            store.delete(model.nodes.pop(node, None) or random_node(random, node))
        case 3 | 4 | 5:
            new = random_pod(random, pod)
            new = replace(
                new, metadata=replace(new.metadata, deletion_timestamp=random.choice(["", "", "t"]))
            )
            held = (claim(claimed, device=pod),) * (random.random() < 0.3)
            model.records.pop(pod, None)
            model.records[pod] = Placement(PodInfo(new), node, 1, held, nominated=random.random() < 0.2)
            store.place(model.records[pod])
        case 6:
            model.records.pop(pod, None)
            store.release(f"default/{pod}")
        case 7:
            model.claims[claimed] = claim(claimed, owner=pod)
            store.put(model.claims[claimed])
        case 8:
            store.delete(model.claims.pop(claimed, None) or claim(claimed))
        case 9:
            model.slices[claimed] = piece(claimed, node)
            store.put(model.slices[claimed])
        case 10:
            store.delete(model.slices.pop(claimed, None) or piece(claimed, node))


def check_objects(store, model, asker):
    assert {view.name: view.node for view in store.nodes} == model.nodes
    assert {name: store.placement(f"default/{name}") for name in PODS} == {
        n: model.records.get(n) for n in PODS
    }
    assert {each.name: each for each in store.all(ResourceClaim).values()} == model.visible_claims()
    assert dict(store.all(ResourceSlice)) == model.slices
    for row, view in enumerate(store.nodes):
        pods = model.pods_on(view.name)
        assert (store.row(view.name), set(view.pods)) == (row, set(pods))
        assert view.host_ports == Counter(port for pod in pods for port in pod.template.host_ports)
        assert view.slices == tuple(
            s for _, s in sorted(model.slices.items()) if s.spec.node_name == view.name
        )


def check_columns(store, model, asker):
    nodes = [model.nodes[view.name] for view in store.nodes]
    used = [sum(pod.requests.get("cpu", 0) for pod in model.pods_on(node.name)) for node in nodes]
    assert store.nodes.requested("cpu").tolist() == used
    assert store.nodes.allocatable("cpu").tolist() == [node.status.allocatable["cpu"].milli for node in nodes]
    zones, taints = store.nodes.label(ZONE_LABEL), store.nodes.taints()
    assert [zones.values[code] for code in zones.ids] == [n.metadata.labels.get(ZONE_LABEL) for n in nodes]
    assert [taints.values[code] or () for code in taints.ids] == [node.spec.taints for node in nodes]


def check_counts(store, model, asker):
    zones = store.nodes.label(ZONE_LABEL)
    for app, with_terminating in zip(APPS, [True, False] * 2, strict=True):
        tally = store.count(PodQuery(Selector.of({"app": app}), None, with_terminating), asker)
        by_row = [
            sum(
                p.labels["app"] == app and (with_terminating or not p.terminating)
                for p in model.pods_on(v.name)
            )
            for v in store.nodes
        ]
        by_zone = [
            sum(n for n, at in zip(by_row, zones.ids, strict=True) if at == z) for z in range(zones.size)
        ]
        assert (tally.by_row().tolist(), tally.by_domain(zones).tolist()) == (by_row, by_zone)


def check_index(store, model, asker):
    census = store.index(Census)
    assert census is vars(store).setdefault("first_census", census), "it raised, and was built anew"
    assert census.pods == Counter((pod.name, name) for name in NODES for pod in model.pods_on(name))
    assert census.claims == model.visible_claims()


@pytest.mark.parametrize("seed", range(30))
def test_the_store_equals_a_model_that_copies(seed, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(table, "_MAX_JOURNAL", 8)
        monkeypatch.setattr(table, "_MAX_KEPT", 3)
    random, store, model, saved = Random(seed), SnapshotStore(), Model(), []
    asker = PodInfo(random_pod(random, "asker")).template
    for _ in range(200):
        draw = random.random()
        if draw < 0.1:
            store.fork()
            saved.append((model.copy(), [view.name for view in store.nodes]))
        elif draw < 0.17 and saved:
            store.revert()
            model, order = saved.pop()
            assert [view.name for view in store.nodes] == order
        elif draw < 0.21 and saved:
            store.commit()
            saved.pop()
        else:
            change(random, store, model)
        for check in check_objects, check_columns, check_counts, check_index:
            if random.random() < 0.3:  # columns catch up lazily, so let them fall behind
                check(store, model, asker)
