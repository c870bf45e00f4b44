"""Credentials from a program, as on EKS, GKE and AKS."""

import os
import subprocess
from datetime import datetime
from typing import Annotated

import anyio
import msgspec

from hostler.cluster.kubernetes.kubeconfig import ExecPlugin, Server
from hostler.errors import InputError
from hostler.manifests.documents import parse_documents
from hostler.objects import Document, from_data

_TIMEOUT_S = 120.0


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def __repr__(self) -> str:
        return "<Issued>"


class _ExecCredential(msgspec.Struct, frozen=True):
    status: Issued


async def run_plugin(plugin: ExecPlugin, server: Server) -> Issued:
    """Its standard error is ours, so that a prompt to log in is seen. Its output is never quoted."""
    name = f"the exec plugin {plugin.command!r}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise InputError(f"{name} needs a terminal (interactiveMode: Always)")
    spec: Document = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(server)
    info = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    variables = {variable.name: variable.value for variable in plugin.env}
    try:
        with anyio.fail_after(_TIMEOUT_S):
            done = await anyio.run_process(
                [plugin.command, *plugin.args],
                stdin=None if interactive else subprocess.DEVNULL,
                stderr=None,
                env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": info.decode()},
                check=False,
            )
    except TimeoutError:
        raise InputError(f"{name} did not finish within {_TIMEOUT_S:g} s") from None
    except OSError as error:
        raise InputError(f"cannot run {name}: {error.strerror}. {plugin.install_hint}".strip()) from None
    if done.returncode:
        raise InputError(f"{name} failed with exit status {done.returncode}")
    try:
        issued = from_data(_ExecCredential, parse_documents(done.stdout, name)[0]).status
    except (InputError, IndexError):
        raise InputError(f"{name} printed no ExecCredential in JSON or YAML") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{name} printed no ExecCredential: {error}") from None
    if not issued.token and not issued.client_certificate_data:
        raise InputError(f"{name} gave neither a token nor a certificate")
    return issued


def _cluster_info(server: Server) -> Document:
    extensions = {entry.get("name"): entry.get("extension") for entry in server.extensions}
    info = {
        "server": server.server,
        "tls-server-name": server.tls_server_name,
        "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
        "certificate-authority-data": server.authority(),
        "proxy-url": server.proxy_url,
        "config": extensions.get("client.authentication.k8s.io/exec"),
    }
    return {field: value for field, value in info.items() if value}
