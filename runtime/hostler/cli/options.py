"""The options that commands share. A command takes one of these types, and cyclopts spreads it into flags."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ProfileOptions:
    """For a command that makes its own cluster."""

    config: str | None = None
    """A TOML file, a bundled profile's name, or a KubeSchedulerConfiguration. Default: upstream's plugins."""
    seed: int | None = None
    """Breaks ties between nodes, and picks generated streams."""
    output: Annotated[Literal["table", "json"], Parameter(alias="-o")] = "table"
    """The form of the result."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options(ProfileOptions):
    """For a command that reads a cluster."""

    files: Annotated[
        tuple[str, ...],
        Parameter(name=["--filename", "-f"], allow_leading_hyphen=True, show_default=False, json_list=False),
    ] = ()
    """Kubernetes objects: a YAML or JSON file, a folder, or - for standard input. Repeatable."""
    kubeconfig: str | None = None
    """Read the cluster of this kubeconfig."""
    context: str | None = None
    """Read the cluster of this context, in --kubeconfig or else in kubectl's files."""

    @property
    def live(self) -> bool:
        """Whether a real cluster was named. None is ever reached by default."""
        return self.kubeconfig is not None or self.context is not None
