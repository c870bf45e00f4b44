"""Which versions of Kubernetes' own API groups a server refuses. Reading accepts more than it does."""

from hostler.manifests.versions import group_of, kind_in
from hostler.objects import KINDS
from hostler.objects.features import minor_of

_STABLE_GROUPS = (
    *("", "apps", "autoscaling", "batch", "extensions", "policy"),
    *(
        f"{name}.k8s.io"
        for name in (
            *("admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization"),
            *("certificates", "coordination", "discovery", "events", "flowcontrol.apiserver", "networking"),
            *("node", "rbac.authorization", "resource", "scheduling", "storage"),
        )
    ),
)
_REMOVED = {
    16: {
        "apps/v1beta1": "",
        "apps/v1beta2": "",
        "extensions/v1beta1": "DaemonSet Deployment NetworkPolicy PodSecurityPolicy ReplicaSet",
    },
    21: {"batch/v2alpha1": ""},
    22: {
        "admissionregistration.k8s.io/v1beta1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
        "apiextensions.k8s.io/v1beta1": "",
        "apiregistration.k8s.io/v1beta1": "",
        "authentication.k8s.io/v1beta1": "TokenReview",
        "authorization.k8s.io/v1beta1": "",
        "certificates.k8s.io/v1beta1": "CertificateSigningRequest",
        "coordination.k8s.io/v1beta1": "Lease",
        "extensions/v1beta1": "",
        "networking.k8s.io/v1beta1": "Ingress IngressClass",
        "rbac.authorization.k8s.io/v1beta1": "",
        "scheduling.k8s.io/v1beta1": "PriorityClass",
        "storage.k8s.io/v1beta1": "CSIDriver CSINode StorageClass VolumeAttachment",
    },
    25: dict.fromkeys(
        (
            *("autoscaling/v2beta1", "batch/v1beta1", "discovery.k8s.io/v1beta1", "events.k8s.io/v1beta1"),
            *("node.k8s.io/v1beta1", "policy/v1beta1"),
        ),
        "",
    ),
    26: {"autoscaling/v2beta2": "", "flowcontrol.apiserver.k8s.io/v1beta1": ""},
    27: {"storage.k8s.io/v1beta1": "CSIStorageCapacity"},
    29: {"flowcontrol.apiserver.k8s.io/v1beta2": ""},
    32: {"flowcontrol.apiserver.k8s.io/v1beta3": ""},
    34: {"resource.k8s.io/v1alpha3": "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"},
}
"""By the minor release that first lacks it: each version, and its kinds if not all of them went."""
_ADDED = {"autoscaling/v2": 23, "resource.k8s.io/v1": 34}


def why_not_served(api_version: str, kind: str, server_version: str) -> str:
    """Empty if the server has it, or may have: an alpha or beta version can be switched on."""
    if not api_version:
        return "it has no apiVersion"
    group, minor = group_of(api_version), minor_of(server_version)
    if group not in _STABLE_GROUPS:
        return "" if "." in group else f"Kubernetes has no API group {group!r}"  # Any other has a dot.
    known = kind_in(api_version, kind) or KINDS.get(kind)
    advice = f"; use {known.api_version}" if known else ""
    for release, versions in _REMOVED.items():
        kinds = versions.get(api_version)
        if kinds is not None and (not kinds or kind in kinds.split()):
            return f"{api_version} was removed in Kubernetes 1.{release}{advice}" if release <= minor else ""
    if minor < _ADDED.get(api_version, 0):
        return f"{api_version} is served only from Kubernetes 1.{_ADDED[api_version]}"
    is_stable = api_version in _ADDED or (api_version.rpartition("/")[2] == "v1" and group != "extensions")
    is_trial = ("alpha" in api_version or "beta" in api_version) and "." in group
    may_be_on = is_trial and (known is None or bool(known.other_versions))
    return "" if is_stable or may_be_on else f"Kubernetes has no {kind} in {api_version}{advice}"
