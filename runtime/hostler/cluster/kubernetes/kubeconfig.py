"""Where the API server is and who we are: from kubeconfig files as kubectl reads them, or from a pod's own.

No message quotes a file's contents, which hold credentials.
"""

import os
from pathlib import Path
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

import msgspec

from hostler.cluster.kubernetes.proxy import PORTS, address_of, proxy_from_environment
from hostler.errors import InputError, did_you_mean
from hostler.manifests.kubectl_yaml import parse_yaml
from hostler.manifests.text import as_utf8
from hostler.objects import Document, from_data

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_BASE64_FIELDS = ("certificate-authority-data", "client-certificate-data", "client-key-data")


class _Section(msgspec.Struct, frozen=True, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Variable(_Section, frozen=True):
    name: str
    value: str = ""


class ExecPlugin(_Section, frozen=True, rename="camel"):
    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""
    provide_cluster_info: bool = False


class User(_Section, frozen=True):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    username: str = ""
    password: str = ""
    exec: ExecPlugin | None = None
    auth_provider: Document | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class Server(_Section, frozen=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: tuple[Document, ...] = ()

    def authority(self) -> bytes:
        """The certificates that vouch for the server, as PEM. Without any, the system's do."""
        return self.certificate_authority_data or contents(self.certificate_authority)


class _Context(_Section, frozen=True):
    cluster: str
    user: str = ""
    namespace: str = ""


class _Entry(_Section, frozen=True):
    name: str = ""
    cluster: Document = {}
    user: Document = {}
    context: Document = {}


class _File(_Section, frozen=True):
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


class Access:
    """One server and one user. `origin` says in messages where they came from."""

    def __init__(self, origin: str, server: Server, user: User, namespace: str = "") -> None:
        self.origin, self.server, self.user, self.namespace = origin, server, user, namespace or "default"
        has_tls = server.certificate_authority or server.certificate_authority_data
        schemes = ("https", "http") if has_tls or server.insecure_skip_tls_verify else ("http", "https")
        self.url = self._parse("server", server.server, *schemes)
        proxy = server.proxy_url or proxy_from_environment(self.url)
        self.proxy = self._parse("proxy-url", proxy, *PORTS) if proxy else None
        if user.auth_provider is not None:
            raise InputError(f"{origin}: auth-provider is not supported; use an exec plugin instead")

    def _parse(self, field: str, text: str, *schemes: str) -> SplitResult:
        """A text with no scheme gets the first."""
        try:
            url = urlsplit(text if "://" in text else f"{schemes[0]}://{text}")
            if url.scheme in schemes and address_of(url)[0].encode("idna") and " " not in text:
                return url
        except ValueError:
            pass
        raise InputError(f"{self.origin}: {field} must be a URL that starts with one of {', '.join(schemes)}")


def kubeconfig_paths(path: str | os.PathLike[str] | None = None) -> list[Path]:
    """`path`, or else the files in ``KUBECONFIG``, or else the user's own. They need not exist."""
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    return [Path(path)] if path else listed or [Path.home() / ".kube/config"]


def from_kubeconfig(path: str | os.PathLike[str] | None = None, context: str | None = None) -> Access:
    """Read `path`, or else the files in ``KUBECONFIG``, where the first to define a name wins."""
    paths = kubeconfig_paths(path)
    files = {each: _read(each) for each in [each for each in paths if each.exists()] or paths}
    origin = ", ".join(map(str, files))

    def find(section: str, name: str, shape: type[_Section]) -> Any:
        entries = [(each, entry) for each, file in files.items() for entry in getattr(file, f"{section}s")]
        for source, entry in entries:
            if entry.name == name:
                fields = _normalized(getattr(entry, section), source.absolute().parent)
                return _convert(shape, fields, f"{source}: {section} {name!r}")
        hint = did_you_mean(name, (entry.name for _, entry in entries))
        raise InputError(f"{origin}: there is no {section} {name!r}{hint}")

    name = context or next((file.current_context for file in files.values() if file.current_context), "")
    if not name:
        raise InputError(f"{origin}: current-context is not set, and no context was named")
    chosen = find("context", name, _Context)
    server = find("cluster", chosen.cluster, Server)
    is_defined = any(entry.name == chosen.user for file in files.values() for entry in file.users)
    needs_user = chosen.user and not server.server.startswith("http:")
    user = find("user", chosen.user, User) if is_defined or needs_user else User()
    return Access(f"{origin}: context {name!r}", server, user, chosen.namespace)


def from_service_account() -> Access:
    """What Kubernetes gives to every pod."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not port:
        raise InputError("not in a cluster: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set")
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    server = Server(url, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    namespace_file = SERVICE_ACCOUNT / "namespace"
    namespace = namespace_file.read_text().strip() if namespace_file.exists() else ""
    return Access("the service account", server, User(token_file=str(SERVICE_ACCOUNT / "token")), namespace)


def contents(path: str | Path) -> bytes:
    """The file as it is now, or nothing if none is named."""
    try:
        return Path(path).read_bytes() if path else b""
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read(path: Path) -> _File:
    """Only the first document counts."""
    text = as_utf8(contents(path), str(path)).decode(errors="replace")
    try:
        _, data = next(parse_yaml(text, "", warn=lambda _: None), ("", None))
    except InputError as error:  # which may quote the text
        raise InputError(f"{path}:{str(error).split(':')[1]}: this is not valid YAML") from None
    file: _File = _convert(_File, data or {}, str(path))
    return file


def _convert(shape: type[_Section], data: object, where: str) -> Any:
    try:
        return from_data(shape, data)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {error}") from None


def _normalized(fields: Document, directory: Path) -> Document:
    """Base64 may be wrapped. Relative paths start at the file that names them, and a bare command is left for
    ``PATH``."""
    fields = dict(fields)
    for name in _BASE64_FIELDS:
        if isinstance(fields.get(name), str):
            fields[name] = "".join(fields[name].split())
    for name in _PATH_FIELDS:
        if fields.get(name) and isinstance(fields[name], str):
            fields[name] = str(directory / fields[name])
    match fields.get("exec"):
        case {"command": str(command), **rest} if os.path.dirname(command):
            fields["exec"] = {**rest, "command": str(directory / command)}
    return fields
