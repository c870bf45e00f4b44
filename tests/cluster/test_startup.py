"""``hostler serve`` in kube-scheduler's place, on a bad day."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx

from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import free_port, wait_until
from tests.cluster.serving import node_of

STALLED = b"POST /api/dry-run HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nkind: "


def test_with_only_a_configuration_no_api_server_and_a_full_disk_for_the_log(fresh_control_plane):
    plane, port = fresh_control_plane, free_port()
    plane.create([make_node("a"), make_pod("web")])
    plane.api_server.stop()
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig)},
    }
    (path := plane.directory / "scheduler.json").write_text(json.dumps(config))
    command = [sys.executable, "-m", "hostler", "serve", f"--config={path}", f"--listen=127.0.0.1:{port}"]

    def status(route):
        assert hostler.poll() is None
        with suppress(httpx.ConnectError):
            return httpx.get(f"http://127.0.0.1:{port}{route}", timeout=20, trust_env=False).status_code

    with ExitStack() as stack:
        hostler = stack.enter_context(
            subprocess.Popen(command, stderr=stack.enter_context(open("/dev/full", "w")))
        )
        stack.callback(hostler.kill)
        assert (wait_until(lambda: status("/livez")), status("/readyz")) == (200, 503)
        plane.start_api_server()
        assert wait_until(lambda: status("/livez") and node_of(plane, "web")) == "a"
        assert status("/readyz") == 200

        for _ in range(10):
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(STALLED)
        assert [status("/api/nodes") for _ in range(2)] == [200, 200]
        hostler.terminate()
        assert hostler.wait(30) == 0
