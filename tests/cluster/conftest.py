import pytest

from hostler.cluster.kubernetes import KubernetesCluster
from tests.cluster.control_plane import ControlPlane
from tests.cluster.custom_resources import CustomResources


def pytest_sessionfinish(session):
    """A skip is a failure here, or a missing program could pass for agreement with Kubernetes."""
    if session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def shared_control_plane():
    """One control plane for all the tests that do not break it."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def control_plane(shared_control_plane):
    """The shared control plane, without the programs, nodes, pods, events and Leases of earlier tests."""
    for plural in ("/api/v1/{}pods", "/api/v1/{}events", "/apis/coordination.k8s.io/v1/{}leases"):
        shared_control_plane.request(
            "DELETE", plural.format("namespaces/default/"), {"gracePeriodSeconds": 0}
        )
    shared_control_plane.request("DELETE", "/api/v1/nodes")
    with shared_control_plane.ending_programs():
        yield shared_control_plane


@pytest.fixture
def custom_resources(control_plane):
    """Installs kinds in the shared control plane. They go with the test, and so do their objects."""
    installer = CustomResources(control_plane)
    yield installer
    installer.remove_all()


@pytest.fixture
def fresh_control_plane():
    """A control plane for this test alone."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
async def cluster(control_plane):
    """An administrator's client of the shared control plane."""
    async with KubernetesCluster.connect(control_plane.kubeconfig) as cluster:
        yield cluster
