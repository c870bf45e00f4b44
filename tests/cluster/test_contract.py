from tests.contract import ClusterContract


class TestKubernetesCluster(ClusterContract):
    pass
