import pytest

from tests.cli.test_report import data_of

COLUMNS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,2,T4\n")
    rows = "p,1000,64,2,1000,0,600\nq,1000,64,1,500,60,660\n"
    (tmp_path / "pods.csv").write_text(f"{COLUMNS},creation_time,deletion_time\n{rows}")
    return tmp_path / "nodes.csv", tmp_path / "pods.csv"


def test_json(hostler, files):
    ran = hostler("replay", *files, "--no-departures", "-o", "json")
    assert ran.status == 0
    assert [(p["pod"], p["node"], p["gpus"]) for p in ran.json["placed"]] == [("default/p", "a", [0, 1])]
    assert [p["pod"] for p in ran.json["pending"]] == ["default/q"]
    assert ran.json["summary"]["gpu_allocation"] == 1


def test_configs_side_by_side(hostler, files):
    flags = "--config", "gpu-packing", "--config", "gpu-best-fit"
    first = hostler("replay", *files, *flags, "--inflate", 5, "-o", "json").json
    assert [run["config"] for run in (first, *first["others"])] == ["gpu-packing", "gpu-best-fit"]
    assert any("-copy-" in each["pod"] for each in first["pending"])
    rows = [line.split()[:7] for line in hostler("replay", *files, *flags).out.splitlines()[2:4]]
    assert rows == [[name, "2", "0", "62.50%", "100.00%", "4.5", "min"] for name in flags[1::2]]


def test_a_trace_without_times_gets_a_note(hostler, files):
    files[1].write_text(f"{COLUMNS}\np,1,1,1,500\n")
    ran = hostler("replay", *files)
    assert "25.00%" in ran.out
    assert "has no times" in ran.err


def test_files_in_the_wrong_order(hostler, files):
    ran = hostler("replay", *reversed(files))
    assert (ran.status, ran.out) == (2, "")
    assert "pods.csv:1: the column sn is missing" in ran.err


def test_a_model_that_no_node_has_gets_a_warning(hostler, files):
    files[1].write_text(f"{COLUMNS},gpu_spec\np,1,1,1,500,t4\nq,1,1,1,500,A10|T4\n")
    assert "no node has a model in the gpu_spec of 1 pod: t4" in hostler("replay", *files).err


JOBS = "job_id,submission_time,duration,num_gpu,time_limit\na,0,600,2,300\nb,60,60,1,\n"


@pytest.mark.parametrize(
    ("flags", "start_s"), [((), 300), (("--scale-limits", 1.5), 450), (("--no-limits",), 600)]
)
def test_a_trace_of_jobs(hostler, files, flags, start_s):
    files[1].write_text(JOBS)
    ran = hostler("replay", *files, *flags, "-o", "json")
    assert [(job["job"], job["start_s"], job["nodes"]) for job in ran.json["jobs"]] == [
        ("a", 0, ["a"]),
        ("b", start_s, ["a"]),
    ]


def test_a_report_of_jobs(hostler, files, tmp_path):
    files[1].write_text(JOBS)
    assert hostler("replay", *files, "--report", tmp_path / "page.html").status == 0
    data = data_of(tmp_path / "page.html")
    assert data["verdict"] == "With default, jobs wait 2.0 min on average."
    assert data["nodes"]["requested"]["nvidia.com/gpu"] == [2]


def test_flags_for_the_other_kind_of_trace(hostler, files):
    assert "is a trace of pods" in hostler("replay", *files, "--no-limits").err
    files[1].write_text(JOBS)
    assert "is a trace of jobs" in hostler("replay", *files, "--no-departures").err
