import json
import re
from pathlib import Path
from random import Random

import pytest
import yaml
from msgspec.structs import replace

from hostler import InputError, Profile, load_config
from hostler.framework.config import Client, LeaderElection
from hostler.framework.config.rules import names_at
from hostler.framework.config.writing import to_toml
from hostler.framework.profile import DEFAULT_PLUGINS
from hostler.testing import random_objects, schedule

HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
REAL_FILES = Path(__file__).parents[4] / "shared/data/manifests/scheduler-config"


@pytest.fixture
def convert(load):
    """Every configuration that a test loads must also survive conversion to TOML."""

    def convert(text):
        config = load(HEAD + text, "config.yaml")
        for whole in True, False:
            again = load(to_toml(config, whole=whole))
            assert replace(again, notes=[], path=None) == replace(config, notes=[], path=None)
        return config

    return convert


def args_of(config, name):
    return next(use.args for use in config.profiles[0].plugins if use.name == name)


def test_an_empty_one_is_the_default_profile(convert):
    config = convert("")
    assert (config.profiles, config.notes) == ([Profile.default("default-scheduler")], [])
    assert config.leader_election == LeaderElection(name="kube-scheduler")


TAINT, AFFINITY, IMAGE = "TaintToleration", "NodeAffinity", "ImageLocality"
MERGES = {
    "named again, it loses its weight": (
        "multiPoint: {enabled: [{name: TaintToleration}]}",
        [(TAINT, 1), (AFFINITY, 2), (IMAGE, 1)],
    ),
    "disabled and enabled, it goes last": (
        "multiPoint: {enabled: [{name: TaintToleration, weight: 4}], disabled: [{name: TaintToleration}]}",
        [(AFFINITY, 2), (IMAGE, 1), (TAINT, 4)],
    ),
    "enabled at the point, it goes first": (
        "score: {enabled: [{name: ImageLocality, weight: 7}, {name: NodeAffinity, weight: 0}]}",
        [(IMAGE, 7), (AFFINITY, 1), (TAINT, 3)],
    ),
    "disabled and enabled at the point, it goes last": (
        "score: {enabled: [{name: TaintToleration}], disabled: [{name: TaintToleration}]}",
        [(AFFINITY, 2), (IMAGE, 1), (TAINT, 1)],
    ),
    "a star at the point": (
        "score: {enabled: [{name: ImageLocality}, {name: TaintToleration}], disabled: [{name: '*'}]}",
        [(IMAGE, 1), (TAINT, 1)],
    ),
    "a star everywhere": (
        "multiPoint: {disabled: [{name: '*'}], enabled: [{name: PrioritySort}, {name: DefaultBinder},"
        " {name: NodeAffinity, weight: 5}]}, score: {enabled: [{name: ImageLocality}]}",
        [(AFFINITY, 5), (IMAGE, 1)],
    ),
    "a weight at another point": (
        "filter: {enabled: [{name: NodeAffinity, weight: 9}]},"
        " preFilter: {enabled: [{name: NodeResourcesFit}]}",
        [(TAINT, 3), (AFFINITY, 2), (IMAGE, 1)],
    ),
}


@pytest.mark.parametrize(("plugins", "scorers"), MERGES.values(), ids=MERGES)
def test_merging(convert, plugins, scorers):
    uses = convert(f"profiles: [{{plugins: {{{plugins}}}}}]").profiles[0].at("score")
    assert [(use.name, use.weight) for use in uses if use.name in (TAINT, AFFINITY, IMAGE)] == scorers


@pytest.mark.parametrize(
    "points", ["preFilter", "filter", "preFilter filter", "preScore", "score", "reserve"]
)
def test_no_plugin_fails_for_want_of_a_point(convert, points):
    plugins = {point: {"disabled": [{"name": "*"}]} for point in points.split()}
    (profile,) = convert(f"profiles: [{{plugins: {json.dumps(plugins)}}}]").profiles
    decisions = schedule(random_objects(Random(1), 8, 40), profile).values()
    assert any(decision.node_name for decision in decisions)
    assert [
        d.message for d in decisions if any(f"plugin {name}" in d.message for name in DEFAULT_PLUGINS)
    ] == []


def test_volume_bindings_timeout_gets_our_name(convert):
    config = convert("profiles: [{pluginConfig: [{name: VolumeBinding, args: {bindTimeoutSeconds: 7}}]}]")
    assert [use.args.bind_timeout_s for use in config.profiles[0].plugins if use.name == "VolumeBinding"] == [
        7
    ]


def test_arguments(convert):
    config = convert("""
profiles:
- pluginConfig:
  - name: NodeResourcesFit
    args:
      apiVersion: kubescheduler.config.k8s.io/v1
      kind: NodeResourcesFitArgs
      ignoredResourceGroups: [example.com]
      scoringStrategy: {type: MostAllocated, resources: [{name: my_gpu, weight: 0}]}
  - name: NodeResourcesBalancedAllocation
    args: {resources: []}
  - name: InterPodAffinity
    args: {hardPodAffinityWeight: 0, ignorePreferredTermsOfExistingPods: null}
  - name: PodTopologySpread
    args:
      defaultingType: List
      defaultConstraints: [{maxSkew: 2, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]
""")
    fit = args_of(config, "NodeResourcesFit")
    assert fit.ignored_resource_groups == ("example.com",)
    assert [(each.name, each.weight) for each in fit.scoring_strategy.resources] == [("my_gpu", 1)]
    assert len(args_of(config, "NodeResourcesBalancedAllocation").resources) == 2
    assert args_of(config, "InterPodAffinity").hard_pod_affinity_weight == 0
    assert args_of(config, "PodTopologySpread").default_constraints[0].max_skew == 2


def test_settings(convert):
    config = convert("""
leaderElection: {leaseDuration: 1m30s, renewDeadline: 0s, retryPeriod: 1500ms, resourceName: mine}
clientConnection: {qps: 30, burst: 0, kubeconfig: admin.conf}
podMaxBackoffSeconds: 20
percentageOfNodesToScore: 50
profiles: [{percentageOfNodesToScore: 10}]
""")
    assert config.leader_election == LeaderElection(name="mine", duration_s=90, retry_s=1.5)
    assert (config.client, config.settings.max_backoff_s) == (Client(qps=30, kubeconfig="admin.conf"), 20)
    assert config.notes == [f"{config.path}: percentageOfNodesToScore has no effect: every node is scored"]


def test_extenders(convert):
    config = convert("""
extenders:
- {urlPrefix: "http://127.0.0.1:1", prioritizeVerb: rank, weight: 4, httpTimeout: 30s}
- urlPrefix: https://127.0.0.1:1
  filterVerb: filter
  bindVerb: bind
  enableHTTPS: true
  managedResources: [{name: a.io/x, ignoredByScheduler: true}, {name: a.io/y}]
""")
    (profile,) = config.profiles
    assert names_at(profile, "bind") == ["Extender2", "DefaultBinder"]
    assert [name for name in names_at(profile, "filter") if "Extender" in name] == ["Extender2"]
    assert [(use.name, use.weight, use.args.timeout_s) for use in profile.at("score")[-1:]] == [
        ("Extender1", 4, 30)
    ]
    assert args_of(config, "NodeResourcesFit").ignored_resources == ("a.io/x",)
    assert args_of(config, "Extender2").tls.insecure
    assert "its certificate is not checked" in config.notes[0]


INNER = HEAD + "profiles: [{schedulerName: mine}]\n"
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"other": "{", "config.yaml": INNER}}
WRAPPED = {
    "json": json.dumps(yaml.safe_load(INNER)),
    "among documents": f"kind: ServiceAccount\n---\n---\n{INNER}",
    "config map": yaml.safe_dump(CONFIG_MAP),
    "list": json.dumps({"kind": "List", "items": [CONFIG_MAP]}),
    "from PowerShell": INNER.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("content", WRAPPED.values(), ids=WRAPPED)
def test_it_is_found_by_content(load, content):
    assert load(content, "config").profiles[0].name == "mine"


FAULTS = {
    "two": ("---\n" + HEAD, "found 2"),
    "key": (
        "leaderElection: {leaseDurations: 1s}",
        "leaseDurations: unknown key; did you mean 'leaseDuration'",
    ),
    "duration": ("leaderElection: {retryPeriod: 2 s}", "leaderElection.retryPeriod: expected a duration"),
    "type": ("podMaxBackoffSeconds: 0", "podMaxBackoffSeconds: expected `int` >= 1"),
    "point": ("profiles: [{plugins: {scores: {}}}]", "profiles[0].plugins.scores: unknown key; did you mean"),
    "plugin": (
        "profiles: [{plugins: {score: {enabled: [{name: Trimaran}]}}}]",
        "no plugin called 'Trimaran'",
    ),
    "twice": (
        "profiles: [{plugins: {filter: {enabled: [{name: NodeName}, {name: NodeName}]}}}]",
        "filter.enabled[1]: NodeName is enabled twice",
    ),
    "no binder": ("profiles: [{plugins: {bind: {disabled: [{name: '*'}]}}}]", "no plugin binds"),
    "unnamed": ("profiles: [{schedulerName: a}, {}]", "profiles[1].schedulerName"),
    "argument": (
        "profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategie: {}}}]}]",
        "pluginConfig[0].args.scoringStrategie: unknown key; did you mean 'scoringStrategy'",
    ),
    "renamed argument": (
        "profiles: [{pluginConfig: [{name: VolumeBinding, args: {bindTimeoutSeconds: -1}}]}]",
        "args.bindTimeoutSeconds: expected `int` >= 0",
    ),
    "no strategy": (
        "profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: null}}}]}]",
        "args.scoringStrategy.type",
    ),
    "too much weight": (
        "extenders: [{urlPrefix: 'http://a', prioritizeVerb: p, weight: 2147483647}]",
        "lower that of Extender1",
    ),
    "extender's weight": ("extenders: [{urlPrefix: 'http://a', prioritizeVerb: p}]", "extenders[0].weight"),
    "extender's address": ("extenders: [{urlPrefix: a}]", "extenders[0]: urlPrefix must be an http"),
    "two binders": ("extenders: [&a {urlPrefix: 'http://a', bindVerb: b}, *a]", "only one extender"),
}


@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_the_file_and_the_key(convert, text, message):
    with pytest.raises(InputError, match=rf"config\.yaml: .*{re.escape(message)}"):
        convert(text)


@pytest.mark.skipif(not REAL_FILES.is_dir(), reason="the collection of real files is absent")
def test_real_files_load_or_name_the_cause():
    causes = {"coscheduling-out-of-tree": "'Coscheduling'", "trimaran-v1beta3": "/v1beta3 is not read"}
    for path in REAL_FILES.iterdir():
        if path.stem in causes:
            with pytest.raises(InputError, match=causes[path.stem]):
                load_config(path)
        else:
            assert load_config(path).profiles[0].name == "default-scheduler"
