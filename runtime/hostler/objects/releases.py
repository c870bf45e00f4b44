"""Which release of Kubernetes brings what. To follow a new one, add its row and then its features."""

DEFAULT = "1.34"
"""Followed when nothing names a version."""

GATES = {
    "1.32": ("MatchLabelKeysInPodTopologySpread",),
    "1.33": ("InPlacePodVerticalScaling",),
    "1.34": (
        "DynamicResourceAllocation",
        "MatchLabelKeysInPodTopologySpreadSelectorMerge",
        "PodLevelResources",
    ),
    "1.35": ("ClearingNominatedNodeNameAfterBinding", "NominatedNodeNameForExpectation"),
    "1.36": (
        "DRADeviceBindingConditions",
        "DRAExtendedResource",
        "InPlacePodLevelResourcesVerticalScaling",
        "NodeDeclaredFeatures",
    ),
    "1.37": ("StorageCapacityScoring", "VolumeLimitScaling"),
}
"""The feature gates that Hostler follows in either state, under the release that first has them on."""

CHANGES = {
    "1.33": ("BalanceSkipsBestEffort",),
    "1.33.6": ("SidecarHostPorts",),
    "1.34": ("AnonymousTaintMessage", "OversizedRequestUnresolvable"),
    "1.35": ("DRAPoolValidation", "DRAScoring", "PreemptionSkipsTerminatingVictims"),
    "1.36": (
        "BalanceScoresChange",
        "DRAOrderedPools",
        "DRATimeoutIsError",
        "ImageLocalityCountsVolumes",
        "PreemptionCancelsPreBind",
    ),
    "1.37": ("ImageVolumesRaiseCeiling", "PreemptionNamesNode", "ResizeComparesTotals"),
}
"""What upstream changed with no gate, under names of our own."""

UNFOLLOWED_GATES = (
    "DRAListTypeAttributes",
    "DRANodeAllocatableResources",
    "DRAWorkloadResourceClaims",
    "GangScheduling",
    "GenericWorkload",
    "InPlacePodVerticalScalingSchedulerPreemption",
    "TaintTolerationComparisonOperators",
    "TopologyAwareWorkloadScheduling",
    "WorkloadAwarePreemption",
)
"""They change what kube-scheduler decides, and are off in every release. One that is on is reported."""
