"""Random KubeSchedulerConfiguration profiles."""

from tests.cluster.differential.fixtures import EXTENDED
from tests.cluster.differential.wishes import node_affinity, spread_constraints

_RESOURCES = ["cpu", "memory", "ephemeral-storage", "hugepages-2Mi", "pods", *EXTENDED]
_SCORERS = ["TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity"]
_OPTIONAL = ["VolumeRestrictions", "VolumeBinding", "VolumeZone", "NodeResourcesFit", "NodeAffinity"]
"""Not NodePorts: on taking back a probe that had a port in use, kube-scheduler would think the port free."""


def profiles(dice, node_names, *, scores_storage):
    """The first has the defaults, but for the storage score, which a feature gate turns on for all."""
    made = [{"schedulerName": "default-scheduler", "pluginConfig": []}]
    for name in "second", "third":
        arguments = dice.maybe(0.6, **_arguments(dice, node_names))
        weights = [{"name": plugin, "weight": dice.randint(1, 9)} for plugin in dice.some(_SCORERS, 0, 2)]
        disabled = [{"name": dice.choice(_OPTIONAL)}] if dice.chance(0.2) else []
        made.append(
            {
                "schedulerName": name,
                "plugins": {
                    "multiPoint": {"disabled": disabled},
                    "score": {"enabled": [] if disabled else weights},
                },
                "pluginConfig": [{"name": plugin, "args": args} for plugin, args in arguments.items()],
            }
        )
    for profile in made if scores_storage else ():
        profile["pluginConfig"].append({"name": "VolumeBinding", "args": {"shape": _shape(dice)}})
    return made


def _shape(dice):
    return [{"utilization": u, "score": dice.randint(0, 10)} for u in sorted(dice.some(range(101), 1, 4))]


def _arguments(dice, node_names):
    strategy = {
        "type": dice.pick("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"),
        "resources": [{"name": name, "weight": dice.randint(1, 9)} for name in dice.some(_RESOURCES, 1, 5)],
    }
    if strategy["type"] == "RequestedToCapacityRatio":
        strategy["requestedToCapacityRatio"] = {"shape": _shape(dice)}
    ignored = dice.maybe(0.25, ignoredResources=dice.some(_RESOURCES), ignoredResourceGroups=["example.com"])
    return {
        "NodeResourcesFit": {"scoringStrategy": strategy, **ignored},
        "NodeResourcesBalancedAllocation": {
            "resources": [{"name": name, "weight": 1} for name in dice.some(_RESOURCES, 1, 5)]
        },
        "NodeAffinity": {"addedAffinity": node_affinity(dice, node_names, lambda _: dice.chance(0.4))},
        "InterPodAffinity": {
            "hardPodAffinityWeight": dice.pick(0, 1, 37, 100),
            "ignorePreferredTermsOfExistingPods": dice.chance(0.4),
        },
        "PodTopologySpread": {
            "defaultingType": "List",
            "defaultConstraints": spread_constraints(dice) if dice.chance(0.8) else [],
        },
    }
