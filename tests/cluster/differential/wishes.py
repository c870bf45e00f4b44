"""Random selectors, tolerations, affinities and spreading constraints."""

from hostler.objects import ZONE_LABEL
from tests.cluster.differential.fixtures import (
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    TOPOLOGY_KEYS,
    ZONES,
    requirement,
)
from tests.cluster.differential.nodes import EFFECTS, TAINT_KEYS

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_NODE_LABELS = {**NODE_LABELS, ZONE_LABEL: ZONES}


def wishes(dice, node_names):
    spec = {
        "affinity": {
            "nodeAffinity": node_affinity(dice, node_names, dice.uses),
            "podAffinity": _pod_terms(dice, "affinity"),
            "podAntiAffinity": _pod_terms(dice, "anti-affinity"),
        },
        "tolerations": dice.several(lambda: _toleration(dice), 0, 3),
    }
    if dice.uses("node selectors"):
        spec["nodeSelector"] = {key: dice.choice(_NODE_LABELS[key]) for key in dice.some(_NODE_LABELS, 1, 1)}
    if dice.uses("spreading") or dice.uses("more spreading"):
        spec["topologySpreadConstraints"] = [c | _counted_pods(dice) for c in spread_constraints(dice)]
    return spec


def _toleration(dice):
    key = dice.pick(*TAINT_KEYS, *TAINT_KEYS, "node.kubernetes.io/unschedulable", "")
    how = {"operator": "Exists"} if not key or dice.chance(0.5) else {"value": dice.pick("", "a", "b")}
    return {"key": key, **how, **dice.maybe(0.5, effect=dice.choice(EFFECTS))}


def _expression(dice, labels, keys=None):
    key, operator = (
        dice.choice(keys or list(labels)),
        dice.pick("In", "In", "NotIn", "Exists", "DoesNotExist"),
    )
    return requirement(key, operator, *(dice.some(labels[key]) if operator.endswith("In") else ()))


def node_affinity(dice, node_names, uses):
    def expression():
        if dice.chance(0.25):
            return requirement("cores", dice.pick("Gt", "Lt"), dice.pick("4", "10", "64", "016"))
        return _expression(dice, _NODE_LABELS)

    def field():
        return requirement("metadata.name", dice.pick("In", "In", "NotIn"), dice.pick(*node_names, "absent"))

    def term():
        fields = dice.several(field) if dice.chance(0.25) else []
        least = 0 if fields or dice.chance(0.1) else 1
        return {"matchExpressions": dice.several(expression, least, 2), "matchFields": fields}

    affinity = {}
    if uses("required node affinity"):
        affinity[REQUIRED] = {"nodeSelectorTerms": dice.several(term, 1, 3)}
    if uses("preferred node affinity"):
        affinity[PREFERRED] = dice.several(
            lambda: {"weight": dice.randint(1, 100), "preference": term()}, 1, 3
        )
    return affinity


def pod_selector(dice):
    """It never names ``rev``, which is kept for ``matchLabelKeys``."""
    keys = ["app", "app", "tier"]
    if dice.chance(0.1):
        return {}
    if dice.chance(0.6):
        return {"matchLabels": {key: dice.choice(POD_LABELS[key]) for key in dice.some(keys)}}
    return {"matchExpressions": dice.several(lambda: _expression(dice, POD_LABELS, keys))}


def _counted_pods(dice, keys_field="matchLabelKeys"):
    if dice.chance(0.05):
        return {}
    return {"labelSelector": pod_selector(dice), **dice.maybe(0.25, **{keys_field: ["rev"]})}


def _pod_terms(dice, sort):
    def term():
        labels = dice.pick({}, {"team": "a"}, {"env": "prod"}, {"kubernetes.io/metadata.name": "default"})
        by_label = {"matchLabels": labels}
        by_absence = {"matchExpressions": [requirement("team", dice.pick("DoesNotExist", "Exists"))]}
        return {
            "topologyKey": dice.choice(TOPOLOGY_KEYS),
            **_counted_pods(dice, dice.pick("matchLabelKeys", "mismatchLabelKeys")),
            **dice.maybe(0.25, namespaces=dice.some([*NAMESPACES, "absent"])),
            **dice.maybe(0.25, namespaceSelector=dice.pick(by_label, by_label, by_absence)),
        }

    terms = {}
    if dice.uses(f"required {sort}") and dice.chance(0.7):
        terms[REQUIRED] = dice.several(term)
    if dice.uses(f"preferred {sort}"):
        terms[PREFERRED] = dice.several(
            lambda: {"weight": dice.randint(1, 100), "podAffinityTerm": term()}, 1, 3
        )
    return terms


def spread_constraints(dice):
    """Without selectors, as a profile's default constraints are."""
    pairs = dice.several(
        lambda: (dice.choice(TOPOLOGY_KEYS), dice.pick("DoNotSchedule", "ScheduleAnyway")), 1, 3
    )
    return [
        {
            "topologyKey": key,
            "whenUnsatisfiable": when,
            "maxSkew": dice.pick(1, 1, 1, 2, 5),
            **dice.maybe(0.3 * (when == "DoNotSchedule"), minDomains=dice.pick(1, 2, 4, 30)),
            **dice.maybe(0.3, nodeAffinityPolicy=dice.pick("Honor", "Ignore")),
            **dice.maybe(0.3, nodeTaintsPolicy=dice.pick("Honor", "Ignore")),
        }
        for key, when in dict.fromkeys(pairs)
    ]
