import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from hostler import InputError, Profile, load_config
from hostler.framework.config.loading import bundled
from hostler.framework.config.rules import names_at
from hostler.framework.config.writing import to_toml
from hostler.testing import make_node, make_pod, schedule

HEAD = "version = 1\n[[profiles]]\n"
OWN_PLUGINS = """
import dataclasses, msgspec
from hostler import Plugin, Status
from hostler.objects import Quantity

@dataclasses.dataclass
class Rule:
    node: str
    room: Quantity | None = None

class Lax(msgspec.Struct):
    rules: dict[str, list[Rule]] = {}

class Avoid(Plugin):
    args: Lax
    def filter(self, pod, node):
        banned = [rule.node for rules in self.args.rules.values() for rule in rules]
        return Status.unresolvable("avoided") if node.name in banned else None

class Sorter(Plugin):
    def sort_key(self, pod): return pod.key

class Binder(Plugin):
    def bind(self, pod, node_name): return Status.SKIP
"""
RICH = """version = 1
settings.seed = 7
leader_election.enabled = false
client.qps = 20
[[profiles]]
scheduler_name = "büro"
plugin_timeout_s = inf
order.filter = ["NodePorts", "second"]
[profiles.plugins]
TaintToleration = { disabled_at = ["score"], weight = 9 }
ImageLocality.enabled = false
first = { use = "own:Avoid", args.rules.Some_Key = [{ node = "a", room = "1Gi" }] }
second = { use = "own:Avoid", args.rules.x = [{ node = "b" }] }
Binder.use = "own:Binder"
[[profiles]]
scheduler_name = "bare"
default_plugins = false
plugins = { DefaultBinder = {}, PrioritySort = {} }
"""


@pytest.fixture(autouse=True)
def own_plugins(tmp_path):
    (tmp_path / "own.py").write_text(OWN_PLUGINS)


def test_the_default_file_is_the_default_profile(load):
    assert load_config("default").profiles == load_config(None).profiles == [Profile.default()]
    assert replace(load("version = 1"), path=None) == load_config(None)


def test_the_default_files_examples_work(load):
    config = load(re.sub(r"(?m)^#(?=\S)", "", bundled()["default"].read_text()))
    assert config.settings.seed == 1
    assert not {"TaintToleration", "ImageLocality"} & set(names_at(config.profiles[0], "score"))


def test_the_manuals_examples_load(load, tmp_path):
    (tmp_path / "my_plugins.py").write_text(OWN_PLUGINS.replace("Avoid", "AvoidSpot"))
    manual = (Path(__file__).parents[3] / "docs/configuration.md").read_text()
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert len(examples) >= 3
    for example in examples:
        assert load(example if example.startswith("version") else HEAD + example).profiles


@pytest.mark.parametrize(("name", "nodes_used"), [("default", 3), ("binpack", 1)])
def test_binpack_packs(name, nodes_used):
    objects = [*map(make_node, "abc"), *(make_pod(f"p{i}", cpu=1, memory="1Gi") for i in range(3))]
    decisions = schedule(objects, load_config(name).profiles[0])
    assert len({decision.node_name for decision in decisions.values()}) == nodes_used


def test_a_file_changes_plugins_and_settings(load, tmp_path):
    config = load(RICH)
    first, bare = config.profiles
    assert (config.settings.seed, config.client.qps, config.leader_election.enabled) == (7, 20, False)
    assert config.path == tmp_path / "config.toml"
    assert names_at(first, "filter")[:3] == ["NodePorts", "second", "NodeUnschedulable"]
    assert "TaintToleration" in set(names_at(first, "filter")) - set(names_at(first, "score"))
    assert names_at(first, "bind") == ["Binder", "DefaultBinder"]
    assert schedule([*map(make_node, "abc"), make_pod()], first)["default/pod"].node_name == "c"
    assert [use.name for use in bare.plugins] == ["DefaultBinder", "PrioritySort"]


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("source", [RICH, *(path.read_text() for path in bundled().values())], ids=len)
def test_what_is_written_loads_back_equal(load, source, whole):
    config = load(source)
    assert load(to_toml(config, whole=whole)) == config


def test_only_differences_are_written_unless_whole():
    assert (
        to_toml(load_config(None), whole=False) == 'version = 1\n\n[[profiles]]\nscheduler_name = "hostler"\n'
    )


def test_switching_off_a_hard_constraint_gets_a_note(load):
    config = load(
        HEAD + 'plugins.NodePorts.enabled = false\nplugins.TaintToleration.disabled_at = ["filter"]'
    )
    assert [note.partition(": ")[2] for note in config.notes] == [
        "profile hostler does not enforce the hard constraints of TaintToleration, NodePorts"
    ]
    assert load(HEAD + "plugins.ImageLocality.enabled = false").notes == []


FAULTS = {
    "empty": ("", "the file is empty"),
    "no version": ("[settings]", "version: missing"),
    "quoted version": ('version = "1"', "write a whole number, without quotes"),
    "no-break space": ("#\rversion =\xa01", "(at line 2, column 10): version =\\xa01"),
    "later version": ("version = 2\nnew = 1", "version: this release cannot read version 2"),
    "syntax": ("version = 1\n[settings", "not valid TOML"),
    "top key": ("version = 1\n[setings]", "setings: unknown key; did you mean 'settings'?"),
    "setting": ("version = 1\nsettings.sed = 1", "settings.sed: unknown key; did you mean 'seed'?"),
    "one bracket": ("version = 1\n[profiles]", "profiles: expected `array`, got `object`; write it as [["),
    "no profiles": ("version = 1\nprofiles = []", "profiles: expected `array` of length >= 1"),
    "backoff": ("version = 1\nsettings.initial_backoff_s = 60", "maximum backoff is shorter"),
    "lease": ("version = 1\nleader_election.retry_s = 11", "leader_election: the retry period"),
    "nan": ("version = 1\nclient.qps = nan", "client.qps: expected a number"),
    "control code": ('version = 1\n"\\u001b[2J" = 1', "\\x1b[2J: unknown key"),
    "deep": ("version = 1\nx = " + "[" * 5000 + "]" * 5000, "nested deeper"),
    "camel case": (HEAD + 'schedulerName = "a"', "did you mean 'scheduler_name'?"),
    "plugin": (HEAD + "plugins.NodePort = {}", "profiles[0].plugins.NodePort: no plugin called 'NodePort'"),
    "disabled plugin": (HEAD + "plugins.NodePort.enabled = false", "did you mean 'NodePorts'?"),
    "argument outside args": (
        HEAD + "plugins.NodeResourcesFit.scoring_strategy = {}",
        "NodeResourcesFit.scoring_strategy: unknown key",
    ),
    "argument": (
        HEAD + 'plugins.NodeResourcesFit.args.scoring_strategy.resources = [{name = "cpu", wieght = 1}]',
        "args.scoring_strategy.resources[0].wieght: unknown key; did you mean 'weight'?",
    ),
    "value": (
        HEAD + 'plugins.NodeResourcesFit.args.scoring_strategy.type = "MostAlocated"',
        "did you mean 'MostAllocated'?",
    ),
    "lax third-party type": (
        HEAD + 'plugins.A = { use = "own:Avoid", args.rules.x = [{ node = "a", rom = 1 }] }',
        "plugins.A.args.rules.x[0].rom: unknown key; did you mean 'room'?",
    ),
    "embedded object": (
        HEAD + "plugins.PodTopologySpread.args.default_constraints = [{ max_skew = 1 }]",
        "default_constraints[0].max_skew: unknown key; did you mean 'maxSkew'?",
    ),
    "required argument": (HEAD + "plugins.HTTPExtender = {}", "missing required field `url_prefix`"),
    "weight 0": (HEAD + "plugins.NodeAffinity.weight = 0", "NodeAffinity.weight: expected `int` >= 1"),
    "too much weight": (
        HEAD + "plugins.NodeAffinity.weight = 19_999_999",
        "profiles[0]: the weights add up to 20,000,012, which is over 20,000,000; lower that of NodeAffinity",
    ),
    "weight of no score": (
        HEAD + "plugins.NodePorts.weight = 2",
        "NodePorts.weight: the plugin does not score",
    ),
    "point": (HEAD + 'plugins.NodePorts.disabled_at = ["Filters"]', "did you mean 'filter'?"),
    "order": (HEAD + 'order.score = ["NodePorts"]', "order.score: 'NodePorts' does not run at score"),
    "class": (HEAD + 'plugins.A.use = "own:Nothing"', "cannot load the plugin 'own:Nothing'"),
    "no binder": (HEAD + "plugins.DefaultBinder.enabled = false", "no plugin binds pods"),
    "no sort": (HEAD + "plugins.PrioritySort.enabled = false", "no plugin sorts the queue"),
    "two sorts": (HEAD + 'plugins.S.use = "own:Sorter"', "all but one of PrioritySort, S"),
    "differing sorts": (
        HEAD + '[[profiles]]\nscheduler_name = "b"\nplugins.PrioritySort.use = "own:Sorter"',
        "profiles[1]: profiles share one queue",
    ),
    "same name": (HEAD + "[[profiles]]", "profiles[1]: an earlier profile has the scheduler name 'hostler'"),
    "unprepared": (
        HEAD + 'plugins.PodTopologySpread.disabled_at = ["pre_score"]',
        "PodTopologySpread needs pre_score",
    ),
}


@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_the_file_and_the_key(load, text, message):
    with pytest.raises(InputError, match=rf"config\.toml: .*{re.escape(message)}"):
        load(text)


def test_a_module_is_never_taken_from_another_files_folder(load, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/own.py").write_text(OWN_PLUGINS)
    load(HEAD + 'plugins.A.use = "own:Avoid"')
    with pytest.raises(InputError, match="hidden by another module called own"):
        load(HEAD + 'plugins.A.use = "own:Avoid"', "other/config.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_saved_on_windows(load, encoding):
    assert load(RICH.replace("\n", "\r\n").encode(encoding)) == load(RICH)


@pytest.mark.parametrize(("name", "message"), [("binpak", "did you mean 'binpack'"), ("no.toml", "No such")])
def test_a_name_that_is_nothing(name, message):
    with pytest.raises(InputError, match=message):
        load_config(name)
