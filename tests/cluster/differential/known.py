"""The differences from kube-scheduler that docs/compatibility.md lists, as far as scenarios run into them."""

from collections import Counter

from hostler.objects import Selector


def reworded(theirs, ours, pod):
    """kube-scheduler's message, without what DynamicResources adds though it has no part in the matter."""
    sentence = theirs.removesuffix(" not found")
    if sentence != theirs and sentence.endswith(".") and ours.startswith(sentence):
        return ours
    return theirs if pod.spec.resource_claims else theirs.replace("no new claims to deallocate, ", "")


def excuse(pod, engine, ours, theirs):
    """The name of the fault in kube-scheduler that this probe can meet, or None."""
    store, spec, affinity = engine.store, pod.spec, pod.spec.affinity
    if "because a claim constraint would not be satisfied" in theirs.message:
        return "one node's devices break a constraint"
    requests = [request for claim in store.claims_of(pod) for request in claim.spec.devices.requests]
    if any(later.allocation_mode == "All" for request in requests for later in request.first_available[1:]):
        return "all devices as a fallback"
    by_label = [term.namespace_selector for term in affinity.pod_affinity.required if term.namespace_selector]
    lacks_label = any(
        selector.requirements and selector.matches({}) for selector in map(Selector.of, by_label)
    )
    if lacks_label and engine.features.has("NamespaceSelectorFault"):
        return "affinity to namespaces that lack a label"
    hard = [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]
    counts_nothing = any(not Selector.of(each.label_selector).requirements for each in hard)
    if counts_nothing and any(other.pod.uid != pod.uid for other in store.nominations):
        return "an empty selector counts nominated pods"
    same_filters = theirs.message.startswith(ours.message.partition(". ")[0].rstrip("."))
    if same_filters and _wants_what_two_hold(pod, store, ours.message):
        return "two placed pods hold what only one may"
    if same_filters and _may_evict_an_uncounted_pod(pod, engine, ours, theirs):
        return "evicting a terminating pod lowers the skew"
    if pod.pod.status.nominated_node_name and "didn't satisfy plugin(s) [NodeAffinity" in ours.message:
        return "a nominated pod that names its nodes"
    return None


def _may_evict_an_uncounted_pod(pod, engine, ours, theirs):
    defaults = next(use.args.defaults for use in engine.profile.plugins if use.name == "PodTopologySpread")
    is_hard = any(
        c.when_unsatisfiable == "DoNotSchedule" for c in pod.spec.topology_spread_constraints or defaults
    )
    lower = (each.pod for each in engine.store.placements if each.pod.priority < pod.priority)
    uncounted = [each for each in lower if each.terminating and each.namespace == pod.namespace]
    if theirs.nominated:
        uncounted = [each for each in uncounted if each.pod.spec.node_name == theirs.nominated]
    return is_hard and uncounted and (theirs.nominated or "topology spread" in ours.message)


def _wants_what_two_hold(pod, store, message):
    if "free ports" in message and any(n > 1 for node in store.nodes for n in node.host_ports.values()):
        return True
    held = Counter(key for placement in store.placements for key in _claim_keys(placement.pod))
    return "ReadWriteOncePod" in message and any(held[key] > 1 for key in _claim_keys(pod))


def _claim_keys(pod):
    return [pod.pod.sibling_key(name) for volume in pod.spec.volumes if (name := volume.claim_name(pod.name))]
