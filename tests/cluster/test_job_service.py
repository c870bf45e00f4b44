from contextlib import closing

from tests.cluster.control_plane import wait_until
from tests.job_service import JobService, run_scenario


def test_the_job_service_on_a_real_api_server(fresh_control_plane, tmp_path):
    kubeconfig = f"--kubeconfig={fresh_control_plane.kubeconfig}"
    run_scenario(tmp_path, kubeconfig)

    with (
        closing(JobService(tmp_path, kubeconfig)) as leader,
        closing(JobService(tmp_path, kubeconfig)) as standby,
    ):
        leader.start()
        wait_until(lambda: leader.role() == "leader")
        standby.start()
        standby.submit("through-standby")
        leader.wait_for("through-standby", phase="Running")
        assert standby.role() == "standby"
        leader.process.terminate()
        leader.process.wait(30)
        standby.submit("after")
        standby.wait_for("after", phase="Running")
        standby.end("through-standby")
        standby.wait_for("through-standby", phase="Succeeded")
        assert len(standby.launches("through-standby", 1)) == 1
