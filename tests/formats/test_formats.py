"""Files that a release wrote or read. Every later one must make the same of them.

Never edit or regenerate the profile, the snapshot or the state file. For a new format, add new files.
"""

import json
import shutil
import tomllib
from pathlib import Path

import trio

from hostler import DurableCluster, load_config
from hostler.framework.config.writing import to_toml
from hostler.manifests import dump, load
from hostler.objects import KINDS, Pod, to_document
from hostler.planning import simulate
from hostler.testing import make_pod
from tests.embedded.test_durable import query

HERE = Path(__file__).parent
PROFILE, SNAPSHOT = HERE / "profile-v1.toml", HERE / "snapshot-v1.json"
RESULTS = json.loads((HERE / "results.json").read_text())


def leaves(data, path=()):
    if isinstance(data, dict | list) and data:
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(value, (*path, key))
    else:
        yield path, data


def lost(stored, read):
    """The stored values that were read otherwise, or not at all. Later releases may add more."""
    found = dict(leaves(read))
    return [(path, value) for path, value in leaves(stored) if value != {} and found.get(path) != value]


def outcome(paths, profiles=None, settings=None):
    result = trio.run(simulate, load(paths, expand_stateful_sets=False).objects, profiles, settings)
    return {
        "placed": {each.pod: each.node for each in result.placed},
        "pending": {each.pod: each.message for each in result.pending},
        "preempted": {each.pod: each.by for each in result.preempted},
    }


def test_every_key_of_the_profile_is_read():
    stored, config = tomllib.loads(PROFILE.read_text()), load_config(PROFILE)
    del stored["profiles"][0]["plugins"]["ImageLocality"]
    stored["profiles"][2]["plugins"]["extender"]["use"] = "HTTPExtender"
    assert lost(stored, tomllib.loads(to_toml(config, whole=True))) == []
    assert "ImageLocality" not in [use.name for use in config.profiles[0].plugins]


def test_every_field_of_the_snapshot_is_read():
    read = load([SNAPSHOT], expand_stateful_sets=False)
    assert (read.warnings, read.skipped) == ([], {})
    assert lost(json.loads(SNAPSHOT.read_text()), json.loads(dump(read.objects))) == []


def test_the_snapshot_is_at_rest():
    assert outcome([SNAPSHOT]) == RESULTS["at rest"]


def test_new_pods_go_where_the_profile_sends_them():
    config = load_config(PROFILE)
    found = outcome([SNAPSHOT, HERE / "arrivals.yaml"], config.profiles[:2], config.settings)
    assert found == RESULTS["with arrivals"]


async def test_every_field_of_the_state_file_is_read_and_it_takes_writes(tmp_path):
    path = shutil.copy(HERE / "state-v1.db", tmp_path)
    rows = query(path, "SELECT kind, key, body FROM objects WHERE kind NOT LIKE 'hostler/%'")
    with DurableCluster(path) as cluster:
        assert (cluster.is_new, len(cluster.objects())) == (False, len(rows))
        for kind, key, body in rows:
            assert lost(json.loads(body), to_document(await cluster.get(KINDS[kind], key))) == []
        spec = (await cluster.get_document(Pod, "default/with-command"))["spec"]
        assert spec["containers"][0]["command"] == ["echo", "naïve"]
        assert list(cluster.storage.deleted_owners) == ["Deployment default/deleted"]
        newest = max(int(obj.metadata.resource_version) for obj in cluster.objects())
        assert int((await cluster.create(make_pod())).metadata.resource_version) > newest
