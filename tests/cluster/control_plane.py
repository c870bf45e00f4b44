"""A real etcd and kube-apiserver on loopback, for tests and benchmarks.

There is no kubelet: a Node keeps the status it was created with, and a bound pod goes only when it is
deleted with a grace period of 0.
"""

import http.client
import json
import os
import random
import secrets
import socket
import ssl
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import trustme

from hostler.manifests.versions import kind_in
from hostler.objects import Object, to_document

_CHECKOUT = Path(__file__).parents[2]
_CONNECTIONS = 8
_PORTS = iter(random.Random().sample(range(20_000, 30_000), 10_000))
OLDEST = "1.32"


def binary(name, version=""):
    """The path of one of the control plane's programs. Only the servers come in other versions."""
    if version:
        if not (path := _CHECKOUT / f".control-plane-{version}/bin" / name).is_file():
            raise FileNotFoundError(
                f"{path} is missing. Run: make .control-plane-{version}/bin/kube-scheduler"
            )
        return path
    path = Path(os.environ.get("HOSTLER_CONTROL_PLANE_BIN") or _CHECKOUT / ".control-plane/bin") / name
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing. Set HOSTLER_CONTROL_PLANE_BIN, or run: micromamba create -y "
            "-p .control-plane -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd"
        )
    return path


def free_port():
    """One below those that the kernel hands out, so that no other test gets it before our server starts."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def wait_until(probe, timeout_s=60):
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + timeout_s
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{probe.__qualname__} was still false after {timeout_s} s")
        time.sleep(0.05)
    return value


class ApiError(Exception):
    """The API server answered with an error. `status` is the HTTP status, unless kubectl reported it."""

    def __init__(self, message, status=None):
        super().__init__(message)
        self.status = status


class Program(subprocess.Popen):
    """A process whose output goes to the file `log`. `port` is where it serves HTTPS, if it does."""

    def __init__(self, command, log, port=None):
        self.log, self.port = log, port
        with log.open("ab") as output:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)

    def stop(self):
        self.kill()
        self.wait()


class ControlPlane:
    """A context manager. Every process that it starts, and its `directory`, end with it.

    `kubeconfig` and `token` are an administrator's. `ca` signs the servers' certificates, and the API
    server trusts it for those of clients too. `flags` are further arguments for kube-apiserver.
    """

    def __init__(self, feature_gates=None, flags=(), version=""):
        gates = ",".join(f"{name}={str(on).lower()}" for name, on in (feature_gates or {}).items())
        self._gates = [f"--feature-gates={gates}"] if gates else []
        self._flags, self.version = flags, version
        self.ca, self.token = trustme.CA(), secrets.token_hex(16)
        self._tls = ssl.create_default_context(cadata=self.ca.cert_pem.bytes().decode())

    def __enter__(self):
        with ExitStack() as self._cleanup:
            scratch = tempfile.TemporaryDirectory(prefix="control-plane-")
            self.directory = Path(self._cleanup.enter_context(scratch))
            self._write_credentials()
            self._start_etcd()
            self.port = free_port()
            self.url = f"https://127.0.0.1:{self.port}"
            self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
            self.start_api_server()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def write_kubeconfig(self, name, user, **cluster):
        """The path of a new kubeconfig with this ``user`` entry, and further fields for the cluster."""
        cluster = {"server": self.url, "certificate-authority": str(self.directory / "ca.crt"), **cluster}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
        }
        path = self.directory / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments, stdin=None):
        """What kubectl prints. A failure raises `ApiError`."""
        command = [binary("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory}"]
        done = subprocess.run([*command, *arguments], input=stdin, capture_output=True, text=True, timeout=90)
        if done.returncode:
            raise ApiError(done.stderr)
        return done.stdout

    def request(self, method, path, body=None, *, port=None):
        """The answer as JSON data, or else as text. A PATCH is a merge patch. `port` picks another server."""
        with closing(self._connect(port)) as connection:
            return self._exchange(connection, method, path, body)

    def watch(self, path, version):
        """The events of a collection after a resource version, until the server ends the watch."""
        with closing(self._connect(timeout_s=None)) as connection:
            headers = {"Authorization": f"Bearer {self.token}"}
            connection.request("GET", f"{path}?watch=true&resourceVersion={version}", headers=headers)
            yield from map(json.loads, connection.getresponse())

    def create(self, objects):
        """Create documents or objects, several at a time and so in no fixed order."""
        documents = [to_document(obj) if isinstance(obj, Object) else obj for obj in objects]
        paths = {(d["apiVersion"], d["kind"]): None for d in documents}
        paths = {kind: self._collection(*kind) for kind in paths}

        def path_of(document):
            namespace = document["metadata"].get("namespace") or "default"
            return paths[document["apiVersion"], document["kind"]].format(namespace=namespace)

        self.request_all([("POST", path_of(document), document) for document in documents])

    def request_all(self, requests):
        """Make these requests, each a method, a path and a body, several at a time."""

        def make_share(first):
            with closing(self._connect()) as connection:
                for request in requests[first::_CONNECTIONS]:
                    self._exchange(connection, *request)

        with ThreadPoolExecutor(_CONNECTIONS) as threads:
            list(threads.map(make_share, range(min(_CONNECTIONS, len(requests)))))

    def start_api_server(self):
        self.api_server = self._serve(
            "kube-apiserver",
            self.port,
            f"--etcd-servers={self._etcd_url}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.directory}/tokens.csv",
            f"--client-ca-file={self.directory}/ca.crt",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.directory}/server.key",
            f"--service-account-signing-key-file={self.directory}/server.key",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self._flags,
        )
        self._wait_for(self.api_server, "/readyz")
        self._wait_for(self.api_server, "/api/v1/namespaces/default")

    def restart_api_server(self):
        """Kill it and start it again. Watches from before cannot resume."""
        self.api_server.stop()
        self.start_api_server()

    def compact(self):
        """Drop etcd's history. A watch cache keeps its own, unless `flags` has ``--watch-cache=false``."""
        etcdctl = [binary("etcdctl"), f"--endpoints={self._etcd_url}", "--write-out=json"]
        revision = json.loads(subprocess.check_output([*etcdctl, "put", "mark", "x"]))["header"]["revision"]
        subprocess.check_output([*etcdctl, "compact", "--physical", str(revision)])

    def start_scheduler(self, config=None, *flags, verbosity=0, log=None):
        """The real kube-scheduler, once ready. `config` holds fields of a KubeSchedulerConfiguration."""
        config = {"leaderElection": {"leaderElect": False}, **(config or {})}
        config |= {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), **config.get("clientConnection", {})},
        }
        path = self.directory / f"scheduler-{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(config))
        flags = [f"--config={path}", f"-v={verbosity}", *self._delegated_authentication(), *flags]
        return self._wait_for(self._serve("kube-scheduler", free_port(), *flags, log=log), "/readyz")

    def start_controller_manager(self, controllers=("*", "-node-lifecycle-controller"), *flags):
        """The real kube-controller-manager. By default it leaves nodes be, though none has a kubelet."""
        program = self._serve(
            "kube-controller-manager",
            free_port(),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--leader-elect=false",
            f"--flex-volume-plugin-dir={self.directory}/flex",
            *self._delegated_authentication(),
            *flags,
        )
        return self._wait_for(program, "/healthz")

    def run(self, command, *, log=None, port=None):
        """Start any program, which is killed at the end if it still runs."""
        program = Program(command, Path(log or self.directory / f"{Path(command[0]).name}.log"), port)
        self._cleanup.callback(program.stop)
        return program

    @contextmanager
    def ending_programs(self):
        """Programs that are started in the block are killed at its end."""
        outer = self._cleanup
        try:
            with ExitStack() as self._cleanup:
                yield
        finally:
            self._cleanup = outer

    def _write_credentials(self):
        server = self.ca.issue_cert("127.0.0.1", "kubernetes.default.svc")
        self.ca.cert_pem.write_to_path(self.directory / "ca.crt")
        server.cert_chain_pems[0].write_to_path(self.directory / "server.crt")
        server.private_key_pem.write_to_path(self.directory / "server.key")
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

    def _start_etcd(self):
        self._etcd_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        flags = [
            f"--data-dir={self.directory}/etcd",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        ]
        self.etcd = self.run([binary("etcd"), *flags])

    def _delegated_authentication(self):
        return [f"--{step}-kubeconfig={self.kubeconfig}" for step in ("authentication", "authorization")] + [
            "--authentication-skip-lookup"
        ]

    def _serve(self, name, port, *flags, log=None):
        serving = [
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self.directory}/server.crt",
            f"--tls-private-key-file={self.directory}/server.key",
        ]
        return self.run([binary(name, self.version), *serving, *self._gates, *flags], log=log, port=port)

    def _wait_for(self, program, path):
        def answers():
            if program.poll() is not None:
                raise RuntimeError(f"{program.args[0]} ended:\n{program.log.read_text()[-3000:]}")
            with suppress(OSError, ApiError):
                return self.request("GET", path, port=program.port)

        wait_until(answers, timeout_s=120)
        return program

    def _collection(self, api_version, kind):
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        if known := kind_in(api_version, kind):
            plural, namespaced = known.plural, known.namespaced
        else:
            served = self.request("GET", root)["resources"]
            plural, namespaced = min((r["name"], r["namespaced"]) for r in served if r["kind"] == kind)
        return f"{root}/namespaces/{{namespace}}/{plural}" if namespaced else f"{root}/{plural}"

    def _connect(self, port=None, timeout_s=60):
        port = port or self.port
        return http.client.HTTPSConnection("127.0.0.1", port, context=self._tls, timeout=timeout_s)

    def _exchange(self, connection, method, path, body):
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media}
        connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        response = connection.getresponse()
        text = response.read().decode()
        if response.status >= 400:
            raise ApiError(f"{method} {path}: {response.status} {text}", response.status)
        return json.loads(text) if "json" in response.getheader("Content-Type", "") else text
