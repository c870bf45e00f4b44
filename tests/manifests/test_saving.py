import os

import pytest

from hostler.errors import InputError
from hostler.manifests import dump, load, loads, save
from hostler.objects import StatefulSet, to_document
from hostler.workloads.revisions import revision_of
from tests.manifests.samples import container, manifest, only, pod, read, template, workload

LOOKALIKES = {f"k{n}": text for n, text in enumerate(("y", "1e3", "0o644", "08", "null", "", "1_0"))}


@pytest.mark.parametrize("name", ["saved.json", "saved.yaml"])
def test_a_saved_cluster_reads_back_whole(tmp_path, name):
    objects = read(
        manifest("Node", "a", metadata={"labels": LOOKALIKES}, status={"capacity": {"pods": "1e2"}}),
        workload("Deployment", replicas=2, template=template(volumes=[{"name": "tmp", "emptyDir": {}}])),
        workload("DaemonSet", "agent"),
        pod(metadata={"annotations": {"team": "red", "hostler/note": "{}"}}),
    ).objects
    save(objects, tmp_path / name)
    assert load([tmp_path / name]).objects == objects
    assert (tmp_path / name).read_text().startswith("{") == name.endswith("json")


def test_secrets_are_scrubbed_and_the_revision_survives():
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": '{"env": "hunter2"}',
        "example.com/password": "hunter2",
        "database": "postgres://me:hunter2@db",
    }
    main = container() | {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
    leaky = template(containers=[main])
    leaky["metadata"]["annotations"] = annotations
    kinds = ("StatefulSet", "Deployment")
    loaded = read(*(workload(kind, metadata={"annotations": annotations}, template=leaky) for kind in kinds))
    saved = dump(loaded.objects)
    assert b"hunter2" not in saved
    once = loads(saved, "saved")
    twice = loads(dump(once.objects), "saved")
    assert [each.key for each in twice.objects] == [each.key for each in loaded.objects]
    [revision] = {revision_of(only(StatefulSet, each)[0]) for each in (loaded, once, twice)}
    edited = to_document(twice.objects[0])
    edited["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    assert revision_of(read(edited).objects[0]) != revision


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    target = tmp_path / "saved.json"
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="cannot be written: No space left"):
        save([], target)
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")
