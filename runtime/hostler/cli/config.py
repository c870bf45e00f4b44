"""``hostler config``."""

import sys
from dataclasses import dataclass
from typing import Annotated

from cyclopts import App, Parameter
from msgspec.structs import replace

from hostler.cli.inputs import with_flags
from hostler.cli.options import FileName, Gates, Output, ProfileOptions, Version
from hostler.cli.output import counted, log_to_stderr, print_json, print_line, say
from hostler.cli.plugin import loadable_plugins
from hostler.errors import InputError
from hostler.framework.config import Config, load_config
from hostler.framework.config.schema import json_schema
from hostler.framework.config.writing import to_tables, to_toml
from hostler.scheduling.snapshot import ClusterSnapshot

app = App(name="config", help="Check, show or convert a configuration.")

Source = Annotated[
    FileName | None,
    Parameter(
        metavar="FILE_OR_NAME",
        allow_leading_hyphen=True,
        help="A TOML file, a bundled profile's name, or a KubeSchedulerConfiguration.",
    ),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ReleaseOptions:
    kubernetes_version: Version = None
    """In place of the configuration's own release."""
    feature_gates: Gates = None
    """kube-scheduler's feature gates, over the configuration's own."""


@app.command
def check(
    config: Source = None, *, release: ReleaseOptions = ReleaseOptions(), output: Output = "table"
) -> None:
    """Is this configuration valid? Reads it, and starts each of its plugins."""
    loaded = _load(config, release)
    for profile in loaded.profiles:
        try:
            ClusterSnapshot(profiles=[profile], settings=loaded.settings)
        except InputError as error:
            raise InputError(f"{config}: profile {profile.name}: {error}") from error
    if output == "json":
        profiles = [{"name": p.name, "plugins": [use.name for use in p.plugins]} for p in loaded.profiles]
        print_json({"profiles": profiles, "notes": loaded.notes})
    else:
        listed = ", ".join(f"{p.name} ({counted(len(p.plugins), 'plugin')})" for p in loaded.profiles)
        print_line(f"Valid, with {counted(len(loaded.profiles), 'profile')}: {listed}.")


@app.command
def show(
    config: Source = None, *, release: ReleaseOptions = ReleaseOptions(), output: Output = "table"
) -> None:
    """What does it amount to? Prints every plugin, weight, argument and setting, as TOML."""
    _print(_load(config, release), output, whole=True)


@app.command
def convert(config: Source, *, release: ReleaseOptions = ReleaseOptions(), output: Output = "table") -> None:
    """What is it in TOML? Prints only what differs from the defaults."""
    _print(_load(config, release), output, whole=False)


@app.command
def schema(*, output: Output = "json") -> None:
    """Print a JSON Schema for editors, with the arguments of the installed plugins."""
    print_json(json_schema(loadable_plugins()))


def _load(source: str | None, release: ReleaseOptions) -> Config:
    log_to_stderr()
    config = load_config(source)
    flags = ProfileOptions(kubernetes_version=release.kubernetes_version, feature_gates=release.feature_gates)
    settings = with_flags(config.settings, flags)
    config = replace(config, settings=settings, notes=[*config.notes, *settings.features.notes])
    for note in config.notes:
        say(f"note: {note}")
    return config


def _print(config: Config, output: str, *, whole: bool) -> None:
    if output == "json":
        print_json(to_tables(config, whole=whole))
    else:
        sys.stdout.buffer.write(to_toml(config, whole=whole).encode())  # TOML is UTF-8 in any locale
