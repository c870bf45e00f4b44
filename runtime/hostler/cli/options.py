"""The options that commands share. A command takes one of these types, and cyclopts spreads it into flags."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    FileName = str
else:  # cyclopts takes the first type that fits, and has the shell complete file names if one is a Path
    FileName = str | Path

File = Annotated[FileName | None, Parameter(metavar="FILE")]
Flag = Annotated[bool, Parameter(show_default=False)]
Name = Annotated[str | None, Parameter(metavar="NAME")]
Version = Annotated[str | None, Parameter(metavar="1.N")]
Gates = Annotated[str | None, Parameter(metavar="NAME=BOOL,...")]
Output = Annotated[Literal["table", "json"], Parameter(alias="-o", help="The form of the result.")]
ShowAll = Annotated[bool, Parameter(name="--all", help="Every row, however many there are.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ProfileOptions:
    """For a command that makes its own cluster."""

    config: Annotated[FileName | None, Parameter(metavar="FILE_OR_NAME")] = None
    """A TOML file, a bundled profile's name, or a KubeSchedulerConfiguration. Default: upstream's plugins."""
    seed: int | None = None
    """Breaks ties between nodes, and picks generated streams."""
    kubernetes_version: Version = None
    """Decide as this release does. Default: the API server's, else the newest kubelet's, else 1.34."""
    feature_gates: Gates = None
    """kube-scheduler's feature gates, where they are not as the release or the API server has them."""
    output: Output = "table"


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options(ProfileOptions):
    """For a command that reads a cluster."""

    files: Annotated[
        tuple[FileName, ...],
        Parameter(
            ["--filename", "-f"],
            metavar="PATH",
            allow_leading_hyphen=True,
            show_default=False,
            json_list=False,
        ),
    ] = ()
    """Kubernetes objects: a YAML or JSON file, a folder, or - for standard input. Repeatable."""
    kubeconfig: File = None
    """Read the cluster of this kubeconfig."""
    context: Name = None
    """Read the cluster of this context, in --kubeconfig or else in kubectl's files."""
    namespace: Annotated[str | None, Parameter(alias="-n", metavar="NAME")] = None
    """The namespace for manifests and names that have none. Other namespaces are still read."""
    allow_unchecked: Flag = False
    """Let the answer be yes though something was not checked, such as an operator's pods."""

    @property
    def live(self) -> bool:
        """Whether a real cluster was named."""
        return self.kubeconfig is not None or self.context is not None


Form = Annotated[Literal["table", "json", "markdown"], Parameter(alias="-o")]
ReportFile = Annotated[
    FileName | None, Parameter(metavar="FILE.html", help="Also write the answer as a page, in one file.")
]


def is_kubectl_plugin() -> bool:
    return Path(sys.argv[0]).stem == "kubectl-hostler"
