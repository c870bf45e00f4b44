"""Each way of proving who we are, as the real API server sees it."""

import json
import sys
from base64 import b64encode, encodebytes
from contextlib import nullcontext

import pytest
import trustme
import yaml

from hostler.cluster.errors import Refused, Unavailable
from hostler.cluster.kubernetes import KubernetesCluster, kubeconfig
from hostler.objects import Node
from tests.cluster.control_plane import ApiError, free_port


async def who_am_i(cluster):
    review = await cluster.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {"spec": {}})
    return review["status"]["userInfo"]


def plugin(status, version="v1", dump=json.dumps):
    api_version = f"client.authentication.k8s.io/{version}"
    output = dump({"apiVersion": api_version, "kind": "ExecCredential", **status})
    return {
        "apiVersion": api_version,
        "command": sys.executable,
        "args": ["-c", "import os; print(os.environ['OUTPUT'])"],
        "env": [{"name": "OUTPUT", "value": output}],
        "interactiveMode": "Never",
    }


@pytest.fixture(scope="module")
def users(shared_control_plane):
    plane = shared_control_plane
    issued = plane.ca.issue_cert("client", common_name="carrier")
    certificate, key = issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()
    for name, data in [("client.crt", certificate), ("client.key", key), ("token", plane.token.encode())]:
        (plane.directory / name).write_bytes(data + b"\n")
    pair = {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}
    return {
        "token": {"token": plane.token},
        "token file": {"tokenFile": "token"},
        "certificate files": {"client-certificate": "client.crt", "client-key": "client.key"},
        "certificate data": {
            "client-certificate-data": b64encode(certificate).decode(),
            "client-key-data": b64encode(key).decode(),
        },
        "base64 on several lines": {
            "client-certificate-data": encodebytes(certificate).decode(),
            "client-key-data": encodebytes(key).decode().replace("\n", "\r\n"),
        },
        "token beside a missing file": {"token": plane.token, "tokenFile": "missing"},
        "token beside a lone key": {"token": plane.token, "client-key": "missing"},
        "plugin with nulls": {"exec": plugin({"status": {"token": plane.token} | dict.fromkeys(pair)})},
        "plugin with an empty mode": {
            "exec": plugin({"status": {"token": plane.token}}, "v1beta1") | {"interactiveMode": ""}
        },
        "plugin that prints YAML": {"exec": plugin({"status": {"token": plane.token}}, dump=yaml.safe_dump)},
        "plugin token": {"exec": plugin({"status": {"token": plane.token}})},
        "plugin certificate": {"exec": plugin({"status": pair})},
        "token before plugin": {"token": plane.token, "exec": plugin({"status": pair})},
        "impersonation": {
            "token": plane.token,
            "as": "guest",
            "as-uid": "7",
            "as-groups": ["a", "b"],
            "as-user-extra": {"example.com/scope": ["x"]},
        },
    }


@pytest.mark.parametrize(
    ("method", "username"),
    [
        ("token", "admin"),
        ("token file", "admin"),
        ("certificate files", "carrier"),
        ("certificate data", "carrier"),
        ("base64 on several lines", "carrier"),
        ("token beside a missing file", "admin"),
        ("token beside a lone key", "admin"),
        ("plugin with nulls", "admin"),
        ("plugin with an empty mode", "admin"),
        ("plugin that prints YAML", "admin"),
        ("plugin token", "admin"),
        ("plugin certificate", "carrier"),
        ("token before plugin", "admin"),
        ("impersonation", "guest"),
    ],
)
async def test_we_are_who_kubectl_would_be(shared_control_plane, users, method, username):
    path = shared_control_plane.write_kubeconfig("user", users[method])
    async with KubernetesCluster.connect(path) as cluster:
        ours = await who_am_i(cluster)
    theirs = json.loads(shared_control_plane.kubectl(f"--kubeconfig={path}", "auth", "whoami", "-o=json"))
    assert ours["username"] == username
    assert ours == theirs["status"]["userInfo"]


SPELLINGS = {
    "a trailing separator": lambda text: f"{text}---\n".encode(),
    "a second document": lambda text: f"{text}---\ncurrent-context: other\n".encode(),
    "a name like a date": lambda text: text.replace("spelt", "2024-01-31").encode(),
    "a name like a time": lambda text: text.replace("spelt", "12:30").encode(),
    "a name like a date that is none": lambda text: text.replace("spelt", "2024-13-45").encode(),
    "a key twice": lambda text: f"current-context: other\n{text}".encode(),
    "an entry with no name": lambda text: text.replace("users:\n", "users:\n- user: {}\n").encode(),
    "UTF-16 from PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
async def test_we_read_the_yaml_that_kubectl_reads(shared_control_plane, spell):
    path = shared_control_plane.write_kubeconfig("spelt", {"token": shared_control_plane.token})
    path.write_bytes(spell(yaml.safe_dump(json.loads(path.read_text()))))
    assert "admin" in shared_control_plane.kubectl(f"--kubeconfig={path}", "auth", "whoami")
    async with KubernetesCluster.connect(path) as cluster:
        assert (await who_am_i(cluster))["username"] == "admin"


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"tls-server-name": "kubernetes.default.svc"}, None),
        ({"tls-server-name": "other.example"}, "mismatch"),
        ({"certificate-authority": "other-ca.crt"}, "cannot trust"),
        ({"certificate-authority": ""}, "cannot trust"),
        ({"certificate-authority": "", "insecure-skip-tls-verify": True}, None),
    ],
    ids=["another valid name", "wrong name", "wrong authority", "system authorities", "told not to check"],
)
async def test_the_server_is_verified(shared_control_plane, fields, refusal):
    plane = shared_control_plane
    trustme.CA().cert_pem.write_to_path(plane.directory / "other-ca.crt")
    path = plane.write_kubeconfig("verified", {"token": plane.token}, **fields)
    async with KubernetesCluster.connect(path) as cluster:
        if refusal:
            with pytest.raises(Refused, match=refusal):
                await who_am_i(cluster)
        else:
            assert (await who_am_i(cluster))["username"] == "admin"


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [
        ("", False),
        ("a.example, *", True),
        ("0.0.0.0/8", True),
        ("0.0.0.0:{}", True),
        ("0.0.0.0:1,0.0", False),
    ],
)
async def test_we_bypass_a_proxy_where_kubectl_does(shared_control_plane, monkeypatch, no_proxy, is_direct):
    """Linux takes 0.0.0.0 to loopback, though it is no loopback address. The proxy is a closed port."""
    plane, server = shared_control_plane, f"https://0.0.0.0:{shared_control_plane.port}"
    named = {"server": server, "tls-server-name": "kubernetes.default.svc"}
    path = plane.write_kubeconfig("proxied", {"token": plane.token}, **named)
    for name, value in ("HTTPS_PROXY", f"127.0.0.1:{free_port()}"), ("NO_PROXY", no_proxy.format(plane.port)):
        monkeypatch.setenv(name, value)
        monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setattr("hostler.cluster.kubernetes.requests._ATTEMPTS", 1)
    with nullcontext() if is_direct else pytest.raises(ApiError, match="refused"):
        plane.kubectl(f"--kubeconfig={path}", "get", "--raw=/version")
    async with KubernetesCluster.connect(path) as cluster:
        with nullcontext() if is_direct else pytest.raises(Unavailable):
            await who_am_i(cluster)


async def test_a_service_account_token_that_rotates(shared_control_plane, tmp_path, monkeypatch):
    plane = shared_control_plane
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    plane.ca.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "namespace").write_text("scheduling")
    (tmp_path / "token").write_text("no-longer-valid")
    plane.kubectl("create", "serviceaccount", "rotating")
    async with KubernetesCluster.connect(in_cluster=True) as cluster:
        with pytest.raises(Refused, match="does not accept our credentials"):
            await who_am_i(cluster)
        (tmp_path / "token").write_text(plane.kubectl("create", "token", "rotating"))
        assert (await who_am_i(cluster))["username"] == "system:serviceaccount:default:rotating"
        assert cluster.namespace == "scheduling"
        with pytest.raises(Refused, match="forbidden"):
            await cluster.list(Node)
        with pytest.raises(Refused, match="cannot use the Lease"):
            await cluster.election("hostler").acquire()
