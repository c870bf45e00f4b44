import pytest

from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import ControlPlane, wait_until


def test_the_real_components_run_a_deployment_and_end_with_the_control_plane():
    with ControlPlane() as plane:
        programs = [plane.etcd, plane.api_server, plane.start_scheduler(), plane.start_controller_manager()]
        plane.create([make_node("a"), make_pod("lone")])
        plane.kubectl("create", "deployment", "web", "--image=app:1", "--replicas=2")

        def all_bound():
            pods = plane.request("GET", "/api/v1/pods")["items"]
            return [pod["spec"].get("nodeName") for pod in pods] == ["a"] * 3

        wait_until(all_bound)
    assert all(program.poll() is not None for program in programs)
    assert not plane.directory.exists()


def test_missing_programs_are_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("HOSTLER_CONTROL_PLANE_BIN", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="etcd is missing"), ControlPlane():
        pass
