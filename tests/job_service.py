"""examples/job_service as a process, and the steps that drive it."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from tests.cluster.control_plane import Program, free_port, wait_until

EXAMPLE = Path(__file__).parents[1] / "examples/job_service"
# A job notes its devices at each launch, and ends when the test makes a file of its name, or after a minute.
WORK = 'echo "$CUDA_VISIBLE_DEVICES" >> $0/$1.launches; echo $$ > $0/$1.pid; for _ in $(seq 1200); do '
WORK += "[ -e $0/$1.end ] && exit $(cat $0/$1.end); sleep 0.05; done"
PACKING = '[profiles.plugins.NodeResourcesFit]\nweight = 9\nargs.scoring_strategy.type = "MostAllocated"\n'


class JobService:
    def __init__(self, folder, *arguments):
        self.folder, self.config, port = (
            folder,
            Path(shutil.copy(EXAMPLE / "profile.toml", folder)),
            free_port(),
        )
        self._command = [
            sys.executable,
            EXAMPLE,
            folder,
            f"--port={port}",
            f"--config={self.config}",
            *arguments,
        ]
        headers = {"Authorization": "Bearer secret"}
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=30
        )

    def start(self):
        self.process = Program(["env", "JOBS_TOKEN=secret", *self._command], self.folder / "log")

        def is_ready():
            assert self.process.poll() is None, self.process.log.read_text()
            with suppress(httpx.TransportError):
                return self.http.get("/scheduler/readyz").is_success

        wait_until(is_ready)

    def close(self):
        self.process.stop()
        self.http.close()
        for launches in self.folder.glob("*.launches"):
            self.end(launches.stem)

    def post(self, path, **body):
        self.http.post(path, json=body).raise_for_status()

    def submit(self, name, **job):
        self.post("/jobs", name=name, command=["sh", "-c", WORK, str(self.folder), name], **job)

    def end(self, name, status=0):
        (self.folder / "ending").write_text(str(status))
        (self.folder / "ending").rename(self.folder / f"{name}.end")

    def role(self):
        return self.http.get("/scheduler/api/statistics").json()["role"]

    def status(self, name):
        return self.http.get(f"/jobs/{name}").json()

    def wait_for(self, name, **wanted):
        wait_until(lambda: wanted.items() <= self.status(name).items())

    def launches(self, name, count):
        """The devices of each launch, once there have been so many."""
        path = self.folder / f"{name}.launches"
        wait_until(lambda: path.exists() and len(path.read_text().splitlines()) >= count)
        return [sorted(filter(None, line.split(","))) for line in path.read_text().splitlines()]

    def pid(self, name):
        path = self.folder / f"{name}.pid"
        return int(wait_until(lambda: path.exists() and path.read_text()))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def run_scenario(folder, *arguments):
    jobs = JobService(folder, *arguments)
    try:
        jobs.start()
        assert jobs.http.get("/scheduler/api/nodes", headers={"Authorization": ""}).status_code == 401
        for step in (
            submit_and_cancel,
            restart,
            lose_a_machine,
            preempt,
            reload,
            cannot_launch,
            cancel_while_stopping,
        ):
            step(jobs)
        jobs.process.terminate()
        assert jobs.process.wait(30) == 0
        assert "Traceback" not in jobs.process.log.read_text()
    finally:
        jobs.close()


def submit_and_cancel(jobs):
    jobs.post("/machines", name="a", cpu=4, gpus=2)
    jobs.submit("first", gpus=2)
    assert jobs.launches("first", 1) == [["0", "1"]]
    jobs.submit("second", gpus=2)
    wait_until(lambda: "cannot allocate all claims" in jobs.status("second")["message"])
    assert jobs.http.post("/jobs", json={"name": "second", "command": ["true"]}).status_code == 409

    pid = jobs.pid("first")
    jobs.http.delete("/jobs/first").raise_for_status()
    assert jobs.launches("second", 1) == [["0", "1"]]
    assert not is_running(pid)
    assert jobs.http.get("/jobs/first").status_code == 404


def restart(jobs):
    """One job ends while the service is dead, and another runs on."""
    jobs.submit("long", cpu=2)
    jobs.submit("third", gpus=2)
    ending, surviving = jobs.pid("second"), jobs.pid("long")
    jobs.process.stop()
    jobs.end("second", status=3)
    wait_until(lambda: not is_running(ending))
    jobs.start()
    assert jobs.launches("third", 1) == [["0", "1"]]
    assert jobs.status("second")["phase"] == "Failed"
    assert (jobs.status("long")["phase"], jobs.launches("long", 1)) == ("Running", [[]])
    assert is_running(surviving)
    jobs.end("third")
    jobs.wait_for("third", phase="Succeeded")


def lose_a_machine(jobs):
    pid = jobs.pid("long")
    jobs.post("/machines", name="b", cpu=4)
    jobs.http.delete("/machines/a").raise_for_status()
    jobs.wait_for("long", phase="Running", machine="b", attempt=2)
    assert len(jobs.launches("long", 2)) == 2
    assert not is_running(pid)


def preempt(jobs):
    pid = wait_until(lambda: is_running(pid := jobs.pid("long")) and pid)
    jobs.submit("urgent", cpu=3, urgent=True)
    jobs.launches("urgent", 1)
    assert not is_running(pid)
    jobs.wait_for("long", phase="Pending", attempt=3)
    jobs.end("urgent")
    jobs.wait_for("long", phase="Running", attempt=3)


def reload(jobs):
    jobs.post("/machines", name="c", cpu=4)
    wait_until(lambda: "c" in jobs.http.get("/scheduler/api/nodes").json()["names"])
    valid = jobs.config.read_text()
    jobs.config.write_text(valid + "[profiles.plugins.Missing]\n")
    refusal = jobs.http.post("/reload")
    assert (refusal.status_code, "Missing" in refusal.text) == (400, True)
    jobs.config.write_text(valid + PACKING)
    jobs.post("/reload")
    jobs.submit("packed")
    jobs.wait_for("packed", phase="Running", machine="b")
    assert "scheduler_schedule_attempts_total{" in jobs.http.get("/scheduler/metrics").text


def cannot_launch(jobs):
    for name, argument in ("too-long", "x" * 140_000), ("null", "\0"):
        jobs.post("/jobs", name=name, command=["echo", argument])
        jobs.wait_for(name, phase="Failed")


def cancel_while_stopping(jobs):
    """The job ignores SIGTERM, and so is stopping until the test ends it."""
    jobs.post("/machines", name="d", cpu=16)
    command = ["sh", "-c", f"trap '' TERM; {WORK}", str(jobs.folder), "stubborn"]
    jobs.post("/jobs", name="stubborn", command=command, cpu=16)
    jobs.launches("stubborn", 1)
    jobs.http.delete("/machines/d").raise_for_status()
    jobs.wait_for("stubborn", phase="Stopping")
    jobs.http.delete("/jobs/stubborn").raise_for_status()
    jobs.end("stubborn")
    wait_until(lambda: jobs.http.get("/jobs/stubborn").status_code == 404)
