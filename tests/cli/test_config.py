import json
import tomllib

import jsonschema
import pytest

from hostler.cli import main
from hostler.framework.config.loading import bundled

UPSTREAM = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 4
profiles: [{schedulerName: mine, plugins: {multiPoint: {disabled: [{name: ImageLocality}]}}}]
"""


@pytest.fixture
def run(capsys):
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())


def test_check_starts_each_plugin(run, tmp_path):
    assert run("config", "check", "--config", "binpack")[0] == 0
    file = tmp_path / "config.toml"
    file.write_text(f"""version = 1
        [[profiles]]
        [profiles.plugins.HTTPExtender.args]
        url_prefix = "https://127.0.0.1:1"
        tls.ca_file = '{tmp_path}/absent'
    """)
    status, out, err = run("config", "check", file)
    assert (status, out) == (2, "")
    assert f"{file}: profile hostler: plugin HTTPExtender cannot start" in err


def test_convert_keeps_notes_out_of_the_result(run, tmp_path):
    (tmp_path / "config.yaml").write_text(UPSTREAM)
    status, out, err = run("config", "convert", tmp_path / "config.yaml")
    plugins = {"ImageLocality": {"enabled": False}}
    assert (status, tomllib.loads(out)["profiles"]) == (0, [{"scheduler_name": "mine", "plugins": plugins}])
    assert "parallelism has no effect" in err


def test_show_has_the_defaults_too(run):
    shown = tomllib.loads(run("config", "show")[1])
    assert shown == json.loads(run("config", "show", "-o", "json")[1])
    assert shown["profiles"][0]["plugins"]["TaintToleration"] == {"weight": 3}


def test_the_schema_agrees_with_the_reader(run):
    schema = json.loads(run("config", "schema")[1])
    jsonschema.Draft202012Validator.check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    for text in run("config", "show")[1], *(path.read_text() for path in bundled().values()):
        assert is_valid(tomllib.loads(text))
    for plugins, valid in [
        ({"NodeResourcesFit": {"args": {"scoring_strategy": {"typo": 1}}}}, False),
        ({"NodePorts": {"disabled_at": ["filters"]}}, False),
        ({"mine": {"use": "HTTPExtender", "args": {"url_prefix": 1}}}, False),
        ({"mine": {"use": "HTTPExtender", "args": {"url_prefix": "http://a"}}}, True),
        ({"NodePorts": {"use": "my:Ports", "args": {"any": 1}}}, True),
    ]:
        assert is_valid({"version": 1, "profiles": [{"plugins": plugins}]}) == valid


def test_plugin_list(run):
    plugins = {
        plugin["name"]: plugin for plugin in json.loads(run("plugin", "list", "-o", "json")[1])["plugins"]
    }
    assert (plugins["TaintToleration"]["weight"], plugins["HTTPExtender"]["default"]) == (3, False)
    assert {"name": "url_prefix", "required": True, "default": None} in plugins["HTTPExtender"]["arguments"]
    rows = [line.split() for line in run("plugin", "list")[1].splitlines()]
    assert ["NodeResourcesFit", "scoring_strategy.type", '"LeastAllocated"'] in rows
