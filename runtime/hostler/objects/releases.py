"""Which release of Kubernetes brings what. To follow a new one, add its row and then its features."""

DEFAULT = "1.34"
"""Followed when nothing names a version."""

GATES = {
    "1.32": ("MatchLabelKeysInPodTopologySpread", "NodeInclusionPolicyInPodTopologySpread"),
    "1.33": ("InPlacePodVerticalScaling",),
    "1.34": (
        "DRAAdminAccess",
        "DRAPrioritizedList",
        "DynamicResourceAllocation",
        "MatchLabelKeysInPodTopologySpreadSelectorMerge",
        "PodLevelResources",
        "VolumeAttributesClass",
    ),
    "1.35": (
        "ClearingNominatedNodeNameAfterBinding",
        "NominatedNodeNameForExpectation",
        "PodTopologyLabelsAdmission",
    ),
    "1.36": (
        "DRAConsumableCapacity",
        "DRADeviceBindingConditions",
        "DRADeviceTaints",
        "DRAExtendedResource",
        "DRAPartitionableDevices",
        "InPlacePodLevelResourcesVerticalScaling",
        "NodeDeclaredFeatures",
    ),
    "1.37": ("DRADeviceTaintRules", "StorageCapacityScoring", "VolumeLimitScaling"),
}
"""The feature gates that Hostler knows, under the release that first has them on.

Nothing asks for those that only admit a field. An API server drops the field while the gate is off, so a
field that is there is obeyed.
"""

CHANGES = {
    "1.33": ("BalanceSkipsBestEffort", "VolumeAffinityMessage"),
    "1.33.6": ("SidecarHostPorts",),
    "1.34": (
        "AnonymousTaintMessage",
        "ClaimInUseMessage",
        "NamespaceSelectorFault",
        "OversizedRequestUnresolvable",
    ),
    "1.35": ("DRAPoolValidation", "DRAScoring", "PreemptionSkipsTerminatingVictims"),
    "1.36": (
        "BalanceScoresChange",
        "DRADistinctDevicesPerRequest",
        "DRATimeoutIsError",
        "ImageLocalityCountsVolumes",
        "PortworxAlwaysMigrated",
        "PreemptionCancelsPreBind",
    ),
    "1.37": (
        "ImageVolumesRaiseCeiling",
        "NamespaceSelectorMended",
        "PreemptionNamesNode",
        "ResizeComparesTotals",
    ),
}
"""What upstream changed with no gate, under names of our own."""

UNFOLLOWED_GATES = (
    "CompositePodGroup",
    "DRAListTypeAttributes",
    "DRANodeAllocatableResources",
    "DRAOptionalNodeOperations",
    "DRAWorkloadResourceClaims",
    "GangScheduling",
    "GenericWorkload",
    "InPlacePodVerticalScalingSchedulerPreemption",
    "TaintTolerationComparisonOperators",
    "TopologyAwareWorkloadScheduling",
    "VolumeBindMountOptions",
    "WorkloadAwarePreemption",
)
"""They change what kube-scheduler decides, and are off in every release. One that is on is reported."""
