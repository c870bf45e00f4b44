import pytest

from hostler.cluster.embedded import EmbeddedCluster
from tests.contract import ClusterContract


class TestEmbeddedCluster(ClusterContract):
    @pytest.fixture
    def cluster(self):
        return EmbeddedCluster()
