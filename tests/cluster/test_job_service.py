from tests.job_service import run_scenario


def test_the_job_service_on_a_real_api_server(fresh_control_plane, tmp_path):
    run_scenario(tmp_path, f"--kubeconfig={fresh_control_plane.kubeconfig}")
