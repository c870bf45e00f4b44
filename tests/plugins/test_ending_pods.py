"""What a pod still holds while it terminates, and once it has finished."""

import pytest

from hostler.objects import HOSTNAME_LABEL
from hostler.testing import make_node, make_pod
from tests.plugins.test_inter_pod_affinity import away, term
from tests.plugins.test_ports import listening
from tests.plugins.test_topology_spread import WEB, spread
from tests.plugins.verdicts import examine
from tests.plugins.volumes.builders import claim

DISK = {"name": "v", "gcePersistentDisk": {"pdName": "d"}}
CLAIM = {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}
RIVALS = {
    "resources": ("NodeResourcesFit", {"cpu": 3}),
    "a host port": ("NodePorts", {"containers": listening()}),
    "a disk": ("VolumeRestrictions", {"volumes": [DISK]}),
    "a claim for one pod": ("VolumeRestrictions", {"volumes": [CLAIM]}),
    "anti-affinity": ("InterPodAffinity", {"affinity": away(term("web", HOSTNAME_LABEL))}),
    "spreading": ("PodTopologySpread", {"topology_spread_constraints": spread()}),
}
STAGES = {
    "running": {},
    "terminating": {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}},
    "succeeded": {"status": {"phase": "Succeeded"}},
    "failed": {"status": {"phase": "Failed"}},
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("plugin", "fields"), RIVALS.values(), ids=RIVALS)
def test_it_is_in_the_way_until_it_has_finished_except_in_spreading(plugin, fields, stage):
    old = make_pod("old", node_name="a", labels=WEB, **fields, **STAGES[stage])
    objects = [make_node("a", zone="1"), make_node("b", zone="2"), claim(modes=["ReadWriteOncePod"]), old]
    (reasons, _), _ = examine(plugin, make_pod(labels=WEB, **fields), objects)
    assert bool(reasons) == (stage == "running" or (stage == "terminating" and plugin != "PodTopologySpread"))
