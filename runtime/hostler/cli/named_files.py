"""The files that a command line names. They are found by its parameters' types, so none is forgotten."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from cyclopts import App

from hostler.cli.options import is_kubectl_plugin
from hostler.errors import InputError

if TYPE_CHECKING:
    from hostler.cluster.kubernetes.kubeconfig import Access

_OUTPUTS = "--report", "--save", "FILE"


class NamedFile(NamedTuple):
    flag: str
    path: str


class NamedFiles:
    def __init__(self, name: str, command: App, arguments: Mapping[str, Any]) -> None:
        """`arguments` are those that the command is about to be called with."""
        self._command, self._values = name, dict(arguments)
        for options in filter(is_dataclass, arguments.values()):
            self._values |= vars(options)
        named = []
        for each in command.assemble_argument_collection():
            if _has_path(each.hint) and (value := self._values.get(each.field_info.name)) is not None:
                flag = "-f" if "-f" in each.names else each.name
                named += [
                    NamedFile(flag, str(one)) for one in (value if isinstance(value, tuple) else [value])
                ]
        self.outputs = [each for each in named if each.flag in _OUTPUTS and each != ("FILE", "-")]
        self._inputs = [each for each in named if each.flag not in _OUTPUTS]

    def described(self) -> list[tuple[str, str]]:
        """The inputs as a report lists them. Of a live cluster's credentials, it says nothing."""
        rows = [(flag, _description(flag, path)) for flag, path in self._inputs]
        if access := self._access:
            rows.append(("cluster", f"{access.url.netloc.rpartition('@')[2]}, from {access.origin}"))
        return rows

    def read(self) -> Iterator[NamedFile]:
        """Every file that the command will read: those in folders too, and those that a kubeconfig names."""
        from hostler.framework.config.loading import bundled
        from hostler.manifests.text import files_under

        for flag, path in self._inputs:
            if flag == "--config" and path in bundled():
                yield NamedFile(flag, str(bundled()[path]))
            elif path != "-" and os.path.isdir(path):
                yield from (NamedFile(flag, str(file)) for file in files_under(Path(path)))
            else:
                yield NamedFile(flag, path)
        if self._is_live() and not self._values.get("kubeconfig"):
            from hostler.cluster.kubernetes.kubeconfig import kubeconfig_paths

            yield from (NamedFile("the kubeconfig", str(path)) for path in kubeconfig_paths())
        if access := self._access:
            user, authority = access.user, access.server.certificate_authority
            for path in filter(None, [user.token_file, user.client_certificate, user.client_key, authority]):
                yield NamedFile("the kubeconfig", path)

    def _is_live(self) -> bool:
        is_named = any(self._values.get(name) is not None for name in ("kubeconfig", "context"))
        makes_cluster = self._command in ("load", "replay")
        return is_named or (is_kubectl_plugin() and not makes_cluster and not self._values.get("files"))

    @cached_property
    def _access(self) -> "Access | None":
        """A pipe can be read only once, and a bad kubeconfig is for the command to report."""
        path = self._values.get("kubeconfig")
        if self._is_live() and (not path or os.path.isfile(path)):
            from hostler.cluster.kubernetes.kubeconfig import from_kubeconfig

            with suppress(InputError):
                return from_kubeconfig(path, self._values.get("context"))
        return None


def _has_path(hint: object) -> bool:
    return hint is Path or any(map(_has_path, get_args(hint)))


def _description(flag: str, path: str) -> str:
    from hostler.framework.config.loading import bundled

    if path == "-":
        return "standard input"
    if flag == "--config" and path in bundled():
        return f"the bundled profile {path}"
    return f"{'the folder ' * os.path.isdir(path)}{os.path.abspath(path)}"
