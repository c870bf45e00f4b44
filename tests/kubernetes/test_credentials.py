import json
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trio
import trio.testing
from structlog.testing import capture_logs

from hostler.cluster.errors import Refused
from hostler.cluster.kubernetes.credentials import Credentials
from hostler.cluster.kubernetes.kubeconfig import Access, Server, User
from tests.kubernetes.scripted_server import Reply, refusal


async def presented(server, cluster):
    await cluster.request("GET", "/")
    return server.requests[-1].headers["authorization"]


class Plugin:
    """An exec plugin that prints what `issue` last left for it, and notes what each run was told. It waits
    while the file `hold` exists."""

    def __init__(self, directory):
        self._output, self._log = directory / "output", directory / "runs"
        self.hold = directory / "hold"
        wait = f'while [ -e "{self.hold}" ]; do sleep 0.01; done'
        self.user = {
            "exec": {
                "apiVersion": "client.authentication.k8s.io/v1beta1",
                "command": "sh",
                "args": [
                    "-c",
                    f'echo "$KUBERNETES_EXEC_INFO" >> "{self._log}"; {wait}; cat "{self._output}"',
                ],
                "interactiveMode": "Never",
                "provideClusterInfo": True,
            }
        }

    def issue(self, token, minutes=None):
        expiry = minutes and (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        self._output.write_text(json.dumps({"status": {"token": token, "expirationTimestamp": expiry}}))

    def runs(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


async def test_a_token_file_is_read_again_each_minute(mock_clock, server, connect, tmp_path):
    (tmp_path / "token").write_text("first\n")
    async with connect({"tokenFile": "token", "token": "inline"}) as cluster:
        (tmp_path / "token").write_text("second\n")
        assert await presented(server, cluster) == "Bearer first"
        mock_clock.jump(61)
        assert await presented(server, cluster) == "Bearer second"
        (tmp_path / "token").unlink()
        mock_clock.jump(61)
        with capture_logs() as logs:
            assert await presented(server, cluster) == "Bearer second"
    assert [log["event"] for log in logs] == ["cannot renew the credentials"]


async def test_a_plugin_runs_once_more_before_expiry_and_holds_up_no_others(
    mock_clock, server, connect, tmp_path
):
    plugin = Plugin(tmp_path)
    plugin.issue("first", minutes=15)
    async with connect(plugin.user) as cluster:
        plugin.issue("second", minutes=15)
        mock_clock.jump(13 * 60)
        assert await presented(server, cluster) == "Bearer first"
        mock_clock.jump(90)
        plugin.hold.touch()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(presented, server, cluster)
            await trio.testing.wait_all_tasks_blocked()
            for _ in range(3):
                assert await presented(server, cluster) == "Bearer first"
            plugin.hold.unlink()
        assert await presented(server, cluster) == "Bearer second"
    assert sum(request.headers["authorization"] == "Bearer first" for request in server.requests) == 1 + 3
    told = [run["spec"]["cluster"]["server"] for run in plugin.runs()]
    assert told == [f"https://127.0.0.1:{server.port}"] * 2


async def test_the_lease_waits_for_a_plugin_only_once_its_token_is_refused(
    mock_clock, server, connect, tmp_path
):
    plugin = Plugin(tmp_path)
    plugin.issue("first", minutes=15)
    server.otherwise = lambda request: Reply({"metadata": {"name": "x"}})
    async with connect(plugin.user) as cluster:
        plugin.issue("second", minutes=15)
        mock_clock.jump(14.5 * 60)
        await cluster.election("x").acquire()
        assert len(plugin.runs()) == 1
        server.script.append(refusal(401))
        mock_clock.rate = 1
        await cluster.election("x").acquire()
    assert server.requests[-1].headers["authorization"] == "Bearer second"


async def test_a_token_without_expiry_lasts_until_it_is_refused(server, connect, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.issue("first")
    async with connect(plugin.user) as cluster:
        plugin.issue("second")
        assert await presented(server, cluster) == "Bearer first"
        server.script.append(refusal(401))
        assert await presented(server, cluster) == "Bearer second"


async def test_a_new_client_certificate_gets_a_new_connection(mock_clock, server, connect, ca, tmp_path):
    server.tls.verify_mode = ssl.CERT_REQUIRED
    ca.configure_trust(server.tls)
    names = []
    ca.issue_cert("old").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pair")
    async with connect({"client-certificate": "pair", "client-key": "pair"}) as cluster:
        ca.issue_cert("new").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pair")
        for _ in range(2):
            mock_clock.jump(31)
            await cluster.request("GET", "/")
            names.append(server.requests[-1].stream.getpeercert()["subjectAltName"][0][1])
    assert names == ["old", "new"]


async def test_a_page_that_echoes_the_token_is_not_quoted(server, connect):
    server.otherwise = lambda request: Reply(str(request.headers).encode(), 400)
    async with connect({"token": "SECRET"}) as cluster:
        with pytest.raises(Refused, match=r"^HTTP status 400$"):
            await cluster.request("GET", "/")


@pytest.mark.parametrize(("scheme", "sent"), [("https", [(b"authorization", b"Basic dTpw")]), ("http", [])])
async def test_credentials_go_only_over_tls(scheme, sent):
    credentials = Credentials(Access("", Server(f"{scheme}://127.0.0.1"), User(username="u", password="p")))
    await credentials.load()
    assert list(credentials.headers) == sent
