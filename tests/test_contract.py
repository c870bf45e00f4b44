import pytest

from hostler.cluster.embedded import DurableCluster, EmbeddedCluster
from tests.contract import ClusterContract


class TestEmbeddedCluster(ClusterContract):
    @pytest.fixture
    def cluster(self):
        return EmbeddedCluster()


class TestDurableCluster(ClusterContract):
    @pytest.fixture
    def cluster(self, tmp_path):
        with DurableCluster(tmp_path / "state.db") as cluster:
            yield cluster
