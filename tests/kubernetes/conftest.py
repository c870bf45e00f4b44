import json

import pytest
import trustme

from hostler.cluster.kubernetes import KubernetesCluster
from tests.kubernetes.scripted_server import ScriptedServer


@pytest.fixture(scope="session")
def ca():
    return trustme.CA()


@pytest.fixture
def virtual_time(mock_clock):
    """A clock that jumps only once the loopback sockets have had a moment to speak."""
    mock_clock.autojump_threshold = 0.005
    return mock_clock


@pytest.fixture
async def server(nursery, ca):
    server = ScriptedServer(ca)
    await server.start(nursery)
    return server


@pytest.fixture
def connect(server, ca, tmp_path):
    """Opens a client of the scripted server. `user` and `cluster` are fields of its kubeconfig."""

    def connect(user=None, cluster=None, **settings):
        ca.cert_pem.write_to_path(tmp_path / "ca.crt")
        entry = {"server": f"https://127.0.0.1:{server.port}", "certificate-authority": "ca.crt"}
        config = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": entry | (cluster or {})}],
            "users": [{"name": "it", "user": user}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return KubernetesCluster.connect(tmp_path / "config", **settings)

    return connect


@pytest.fixture
async def cluster(connect):
    async with connect() as cluster:
        yield cluster
