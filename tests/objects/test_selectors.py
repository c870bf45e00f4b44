import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostler.objects import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    Selector,
    Taint,
    Toleration,
)

seeded = settings(derandomize=True, deadline=None, database=None)
KEYS = st.sampled_from(["a", "in", "x.io/b-c"])
VALUES = st.sampled_from(["", "1", "20", "notin", "v_1.x"])
# How a clause is written, and what it means for a label's value.
FORMS = {
    "{k}": lambda label, v, w: label is not None,
    "!{_}{k}": lambda label, v, w: label is None,
    "{k}{_}={_}{v}": lambda label, v, w: label == v,
    "{k}{_}=={_}{v}": lambda label, v, w: label == v,
    "{k}{_}!={_}{v}": lambda label, v, w: label != v,
    "{k} in{_}({v},{_}{w})": lambda label, v, w: label in (v, w),
    "{k} notin{_}({_}{v}{_},{w})": lambda label, v, w: label not in (v, w),
    "{k}{_}>{_}5": lambda label, v, w: label == "20",
    "{k}{_}<{_}5": lambda label, v, w: label == "1",
}
CLAUSES = st.lists(st.tuples(st.sampled_from(sorted(FORMS)), KEYS, VALUES, VALUES), max_size=3)


@seeded
@given(CLAUSES, st.sampled_from(["", " "]), st.dictionaries(KEYS, VALUES))
def test_a_parsed_selector_means_what_was_written(clauses, space, labels):
    text = f"{space},{space}".join(form.format(k=k, v=v, w=w, _=space) for form, k, v, w in clauses)
    expected = all(FORMS[form](labels.get(k), v, w) for form, k, v, w in clauses)
    assert Selector.parse(text).matches(labels) == expected


@seeded
@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_joined_maps_select_their_supersets(first, second, labels):
    joined = Selector.of(first) & Selector.of(LabelSelector(second))
    assert joined.matches(labels) == (first.items() <= labels.items() and second.items() <= labels.items())


@pytest.mark.parametrize(
    "text", [",", "a,", "a,,b", "a b", "a=b=c", "=b", "!a=b", "a in b", "a in (b", "a in (b c)", "a>x", "é"]
)
def test_refused(text):
    with pytest.raises(ValueError, match=r"cannot read|whole number"):
        Selector.parse(text)


def test_none_selects_nothing_and_empty_selects_all():
    assert not Selector.of(None).matches({})
    assert Selector.of(LabelSelector()).matches({})


MALFORMED = {
    "NotIn nothing": (Requirement("a", "NotIn"), "1"),
    "Exists with values": (Requirement("a", "Exists", ("1",)), "1"),
    "DoesNotExist with values": (Requirement("a", "DoesNotExist", ("1",)), None),
    "Gt a fraction": (Requirement("a", "Gt", ("0.5",)), "1"),
    "a label past 64 bits": (Requirement("a", "Gt", ("1",)), str(2**63)),
    "unknown operator": (Requirement("a", "Is", ("1",)), "1"),
}


@pytest.mark.parametrize(("requirement", "value"), MALFORMED.values(), ids=MALFORMED)
def test_nothing_meets_a_malformed_requirement(requirement, value):
    assert not requirement.accepts(value)


def test_node_terms_are_alternatives_and_an_empty_one_matches_nothing():
    named = NodeSelectorTerm((Requirement("gpu", "Exists"),), (Requirement("metadata.name", "In", ("a",)),))
    selector = NodeSelector((NodeSelectorTerm(), named))
    nodes = [("a", {"gpu": ""}), ("a", {}), ("b", {"gpu": ""})]
    assert [selector.matches(*node) for node in nodes] == [True, False, False]


TOLERATIONS = {
    "everything": (Toleration(operator="Exists"), True),
    "any value": (Toleration("gpu", "Exists"), True),
    "equal": (Toleration("gpu", value="a", effect="NoSchedule"), True),
    "other value": (Toleration("gpu", "Equal", "b"), False),
    "other key": (Toleration("ssd", "Exists"), False),
    "other effect": (Toleration("gpu", "Exists", effect="NoExecute"), False),
}


@pytest.mark.parametrize(("toleration", "tolerated"), TOLERATIONS.values(), ids=TOLERATIONS)
def test_tolerations(toleration, tolerated):
    assert Taint("gpu", "NoSchedule", "a").blocks([toleration]) != tolerated
