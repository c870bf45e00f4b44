"""A manifest of each kind that declares a gang or a queue."""

from hostler import objects as o

GPU = "nvidia.com/gpu"
GROUPS = [
    {
        "coveredResources": [GPU],
        "flavors": [
            {"name": "sample", "resources": [{"name": GPU, "nominalQuota": 8, "borrowingLimit": "4"}]}
        ],
    }
]
_SPECS = {
    o.PodGroup: {"minMember": 2, "scheduleTimeoutSeconds": 10},
    o.NativePodGroup: {"schedulingPolicy": {"gang": {"minCount": 2}}, "disruptionMode": {"all": {}}},
    o.VolcanoPodGroup: {"minMember": 2, "queue": "a", "minResources": {"cpu": "1"}},
    o.KaiPodGroup: {"minMember": 2, "queue": "a", "topologyConstraint": {}},
    o.Topology: {"levels": [{"nodeLabel": "block"}, {"nodeLabel": "rack"}]},
    o.ClusterQueue: {
        "cohortName": "sample",
        "namespaceSelector": {},
        "queueingStrategy": "StrictFIFO",
        "resourceGroups": GROUPS,
        "preemption": {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "Never"}},
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "fairSharing": {"weight": 0.5},
    },
    o.LocalQueue: {"clusterQueue": "sample"},
    o.Cohort: {"parentName": "root", "resourceGroups": GROUPS},
    o.ResourceFlavor: {"nodeLabels": {"model": "a100"}, "topologyName": "sample"},
    o.VolcanoQueue: {"weight": 2, "reclaimable": False, "guarantee": {"resource": {GPU: 1}}},
    o.KaiQueue: {"displayName": "A", "resources": {"gpu": {"quota": 1.5, "limit": -1, "overQuotaWeight": 1}}},
    o.ElasticQuota: {"min": {"cpu": 1}, "max": {"cpu": 2}},
}
SAMPLES = {
    kind: {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "sample"}, "spec": spec}
    for kind, spec in _SPECS.items()
}
SAMPLES[o.WorkloadPriorityClass] = {
    "apiVersion": o.WorkloadPriorityClass.api_version,
    "kind": "WorkloadPriorityClass",
    "metadata": {"name": "sample"},
    "value": 100,
    "description": "Urgent work",
}
