import os
import traceback

import pytest

from hostler.cluster.kubernetes import KubernetesCluster
from hostler.cluster.kubernetes.kubeconfig import from_kubeconfig, from_service_account
from hostler.errors import InputError


def config(cluster="server: https://127.0.0.1", user="token: SECRET", current="main"):
    return f"""
current-context: {current}
contexts: [{{name: main, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {{{cluster}}}}}]
users: [{{name: u, user: {{{user}}}}}]
"""


def test_files_merge_with_the_first_winning_and_paths_follow_their_file(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "empty").touch()
    (tmp_path / "sub/first").write_text("""
users:
- name: u
  user:
    tokenFile: token
    exec: {command: ./login, apiVersion: client.authentication.k8s.io/v1beta1, env: null}
contexts: [{name: other, context: {cluster: c, namespace: team}}]
""")
    (tmp_path / "second").write_text(config("server: 127.0.0.1:6443, certificate-authority: ca.crt"))
    names = ["missing", "empty", "sub/first", "second"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in names))
    access = from_kubeconfig()
    assert (access.user.token, access.user.token_file) == ("", str(tmp_path / "sub/token"))
    assert access.user.exec.command == str(tmp_path / "sub/login")
    assert access.server.certificate_authority == str(tmp_path / "ca.crt")
    assert (access.url.geturl(), access.namespace) == ("https://127.0.0.1:6443", "default")
    assert from_kubeconfig(context="other").namespace == "team"
    assert from_kubeconfig(tmp_path / "second").user.token == "SECRET"


def test_the_default_file_is_in_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"cannot read .*/\.kube/config: No such file"):
        from_kubeconfig()


def test_outside_a_cluster_there_is_no_service_account(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(InputError, match="not in a cluster"):
        from_service_account()


def plugin(command):
    return f"exec: {{apiVersion: client.authentication.k8s.io/v1, {command}}}"


BAD = {
    "not YAML": ("users: [\n  token: SECRET: {", r"config:2: this is not valid YAML"),
    "an alias of nothing": ("users: *SECRET", r"config:1: this is not valid YAML"),
    "a user that is not defined": (config().replace("user: u", "user: v"), "there is no user 'v'"),
    "not a mapping": ("SECRET", "Expected `object`"),
    "no context chosen": (config(current=""), "current-context is not set"),
    "mistyped context": (config(current="mian"), "no context 'mian'; did you mean 'main'"),
    "no server": (config(cluster=""), "cluster 'c': .*`server`"),
    "bad port": (config(cluster="server: 'https://127.0.0.1:x'"), "server must be a URL"),
    "bad proxy": (config("server: 127.0.0.1, proxy-url: 'ftp://u:SECRET@127.0.0.1'"), "proxy-url must be"),
    "wrong type": (config(user="token: [SECRET]"), r"user 'u': .*\$\.token"),
    "not base64": (config(user="client-key-data: SECRET!"), "client-key-data"),
    "token of two lines": (config(user=r'token: "SECRET\nx"'), "authorization header"),
    "missing token file": (config(user="tokenFile: gone"), "cannot read .*gone"),
    "certificate without key": (
        config(user="client-certificate-data: SECRETAA"),
        "not an unencrypted PEM pair",
    ),
    "bad authority": (config("server: 127.0.0.1:1, certificate-authority-data: AAAA"), "no PEM certificate"),
    "auth provider": (config(user="auth-provider: {name: oidc}"), "use an exec plugin"),
    "plugin missing": (config(user=plugin("command: ./gone, installHint: Get it.")), "cannot run.*Get it"),
    "plugin fails": (config(user=plugin("command: 'false'")), "exit status 1"),
    "plugin babbles": (config(user=plugin("command: echo, args: [SECRET]")), "no ExecCredential"),
    "plugin gives nothing": (config(user=plugin("""command: echo, args: ['{"status": {}}']""")), "neither"),
}


@pytest.mark.parametrize(("text", "message"), BAD.values(), ids=BAD)
async def test_a_bad_kubeconfig_is_named_and_its_secrets_are_not(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        async with KubernetesCluster.connect(tmp_path / "config"):
            pass
    assert str(raised.value).startswith(str(tmp_path / "config"))
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


def test_plain_http_is_the_default_without_tls_settings_and_needs_no_user(tmp_path):
    (path := tmp_path / "config").write_text(config("server: 'localhost:8001'"))
    assert from_kubeconfig(path).url.geturl() == "http://localhost:8001"
    path.write_text(config("server: 'http://localhost:8001'").replace("user: u", "user: v"))
    assert from_kubeconfig(path).user.token == ""
