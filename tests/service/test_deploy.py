from pathlib import Path

from hostler import Profile
from hostler.actors.scheduler import watched_kinds
from hostler.framework.config import load_config
from hostler.manifests.documents import read_documents
from hostler.manifests.versions import group_of, versions_of
from hostler.objects import KINDS, Node, Pod, Topology


def granted(file, verb):
    role = read_documents(Path(__file__).parents[2] / "deploy" / file)[1]
    rules = [rule for rule in role["rules"] if verb in rule["verbs"]]
    return {(group, name) for rule in rules for group in rule["apiGroups"] for name in rule["resources"]}


def named(kinds):
    return {(group_of(version), kind.plural) for kind in kinds for version in versions_of(kind)}


def test_the_role_lets_it_read_what_it_reads_and_no_more():
    followed = [Node, Pod, Topology, *watched_kinds([Profile.default(), *load_config("batch").profiles])]
    assert granted("base/reading.yaml", "watch") == named(followed)
    assert granted("base/reading.yaml", "list") == named(KINDS.values())  # for dry runs and rollouts


def test_the_role_for_questions_lists_every_kind_that_they_read():
    assert granted("read-only/role.yaml", "list") == named(KINDS.values())
