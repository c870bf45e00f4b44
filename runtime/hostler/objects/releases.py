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
"""The feature gates that Hostler knows, under the release that first has them on."""

UNASKED_GATES = (
    "ClearingNominatedNodeNameAfterBinding",
    "DRAAdminAccess",
    "DRAConsumableCapacity",
    "DRADeviceTaintRules",
    "DRADeviceTaints",
    "DRAPartitionableDevices",
    "DRAPrioritizedList",
    "DynamicResourceAllocation",
    "MatchLabelKeysInPodTopologySpread",
    "MatchLabelKeysInPodTopologySpreadSelectorMerge",
    "NodeInclusionPolicyInPodTopologySpread",
    "VolumeAttributesClass",
)
"""Those of `GATES` that Hostler treats as always on. One that is turned off is reported.

Most only admit a field. An API server drops the field while the gate is off, so one that is there is obeyed.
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
    "1.35": (
        "DRAExtendedResourceQuota",
        "DRAInitContainersBorrow",
        "DRAPoolValidation",
        "DRAScoring",
        "PreemptionSkipsTerminatingVictims",
    ),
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

IGNORED_GATES = (
    "CSIMigrationPortworx",
    "DRAResourceClaimDeviceStatus",
    "DRASchedulerFilterTimeout",
    "LegacySidecarContainers",
    "OpportunisticBatching",
    "SchedulerAsyncAPICalls",
    "SchedulerAsyncPreemption",
    "SchedulerPopFromBackoffQ",
    "SchedulerQueueingHints",
    "SidecarContainers",
    "VolumeCapacityPriority",
)
"""kube-scheduler's other gates, and those of other components that could pass for a misspelling.

kube-scheduler accepts every component's gates, so any name is ignored, with a note, unless it is nearly one
of the names in this file.
"""
