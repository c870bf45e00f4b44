"""What ends examples/job_service. Its ordinary life is in tests/job_service.py."""

from contextlib import closing, suppress

import httpx

from tests.job_service import JobService


def test_it_logs_and_exits_if_its_runner_dies(tmp_path):
    with closing(JobService(tmp_path)) as jobs:
        jobs.start()
        jobs.post("/machines", name="a", cpu=1)
        jobs.submit("job")
        jobs.launches("job", 1)
        (tmp_path / "runs").rename(tmp_path / "moved")
        with suppress(httpx.TransportError):
            jobs.http.delete("/jobs/job")
        assert jobs.process.wait(30) == 1
        assert "the job service cannot go on" in jobs.process.log.read_text()
