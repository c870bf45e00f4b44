"""An adviser for each built-in filter, by the plugin's name. Any other plugin speaks for itself."""

from hostler.planning.explain.advisers.affinity import PodAffinityAdviser
from hostler.planning.explain.advisers.devices import DeviceAdviser
from hostler.planning.explain.advisers.labels import NodeLabelAdviser
from hostler.planning.explain.advisers.room import PortAdviser, ResourceAdviser
from hostler.planning.explain.advisers.spread import SpreadAdviser
from hostler.planning.explain.advisers.taints import CordonAdviser, GateAdviser, TaintAdviser
from hostler.planning.explain.advisers.volumes import VolumeAdviser
from hostler.planning.explain.case import Adviser

_ADVISERS = {
    "SchedulingGates": GateAdviser(),
    "NodeUnschedulable": CordonAdviser(),
    "TaintToleration": TaintAdviser(),
    "NodeAffinity": NodeLabelAdviser(),
    "NodePorts": PortAdviser(),
    "NodeResourcesFit": ResourceAdviser(),
    "VolumeRestrictions": VolumeAdviser(),
    "NodeVolumeLimits": VolumeAdviser(),
    "VolumeBinding": VolumeAdviser(),
    "VolumeZone": VolumeAdviser(),
    "PodTopologySpread": SpreadAdviser(),
    "InterPodAffinity": PodAffinityAdviser(),
    "DynamicResources": DeviceAdviser(),
}


def adviser_for(plugin: str) -> Adviser:
    return _ADVISERS.get(plugin) or Adviser()
