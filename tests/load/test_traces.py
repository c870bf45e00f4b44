import pytest

from hostler import InputError
from hostler.load.traces import Trace, TraceNode, TracePod, inflate, read_trace

NODES = "sn,cpu_milli,memory_mib,gpu,model\na,64000,262144,2,T4\nb,8000,1024,0,\n"
PODS = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time
p,12000,16384,1,460,V100|T4,10,1234567,20
q,500,64,0,0,,30,45.5,
r,500,64,2,1000,,40,,
"""
CLEAN = Trace(
    [TraceNode("a", 64000, 262144, 2, "T4"), TraceNode("b", 8000, 1024)],
    [
        TracePod("p", 12000, 16384, 1, 460, ("T4", "V100"), 10, 1234547),
        TracePod("q", 500, 64, arrival_s=30, duration_s=15.5),
        TracePod("r", 500, 64, 2, 1000, arrival_s=40),
    ],
    timed=True,
)
HEADER, *ROWS = PODS.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def read(pods, **options):
        (tmp_path / "nodes.csv").write_text(NODES)
        (tmp_path / "pods.csv").write_bytes(pods if isinstance(pods, bytes) else pods.encode())
        return read_trace(tmp_path / "nodes.csv", tmp_path / "pods.csv", **options)

    return read


SAME = {
    "clean": PODS,
    "BOM and CRLF": "\ufeff" + PODS.replace("\n", "\r\n"),
    "CR": PODS.replace("\n", "\r"),
    "UTF-16 with tabs": PODS.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": "sep=;\n" + PODS.replace(",", ";").replace("45.5", "45,5"),
    "titles and empty rows": "Pods, by name,,\n,,,\n\n" + PODS.replace("\nq", "\n,,,,\nq") + "\n\n",
    "a typed header": HEADER.replace("_", " ").title().replace(",", " , ") + "".join(ROWS),
    "a repeated header": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "floats": PODS.replace(",1,460", ",1.0,460.000"),
    "thousands": PODS.replace("12000", '"12,000"').replace("1234567", "1 234 567"),
    "more columns": "".join(f"x,{line},\n" for line in PODS.splitlines()),
    "trimmed rows": PODS.replace(",,\n", "\n"),
}


@pytest.mark.parametrize("pods", SAME.values(), ids=SAME)
def test_forms_of_one_trace(read, pods):
    assert read(pods) == CLEAN


FAULTS = {
    "empty": ("", "pods.csv:1: expected a header with the columns name, "),
    "no header": ("".join(ROWS), "pods.csv:1: expected a header"),
    "no rows": (HEADER, "no rows under the header"),
    "a missing column": (PODS.replace("num_gpu", "x"), ":1: the column num_gpu is missing"),
    "a misspelt constraint": (
        PODS.replace("gpu_spec", "gpu_specs"),
        "gpu_spec is missing; is it 'gpu_specs'",
    ),
    "a column twice": (PODS.replace("gpu_spec", "name"), ":1: the column name appears more than once"),
    "half of the times": (PODS.replace("deletion_time", "end"), "column deletion_time: the file has other"),
    "a word": (PODS.replace("12000", "many"), ":2: column cpu_milli: 'many' is not a number"),
    "negative": (PODS.replace("12000", "-1"), ":2: column cpu_milli: '-1' is not a number"),
    "a fraction": (PODS.replace("460", "0.46"), ":2: column gpu_milli: '0.46' is not a whole number"),
    "ambiguous": (PODS.replace(",", ";").replace("1000", "1.000"), ":4: column gpu_milli: '1.000' is ambig"),
    "rounded": (PODS.replace("1234567", "1.23E+06"), ":2: column deletion_time: '1.23E+06' may have been"),
    "too much": (PODS.replace("460", "1460"), ":2: column gpu_milli: 1460 is above the limit of 1,000"),
    "no value": (PODS.replace("16384", ""), ":2: column memory_mib: the value is missing"),
    "a share of no GPU": (PODS.replace(",1,460", ",0,460"), ":2: column gpu_milli: it is 460 and num_gpu"),
    "backwards": (PODS.replace("45.5", "29"), ":3: column deletion_time: 29 is before the creation_time"),
    "a name twice": (PODS + ROWS[0], ":5: column name: 'p' is on line 2 too"),
    "totals": (PODS + "Total,1,1,1,1,,1,1,1", ":5: column name: 'Total' looks like a row of totals"),
    "a stray comma": (PODS.replace("12000", "12,000"), ":2: 10 values, but the header has 9 columns"),
    "an open quote": (PODS.replace("q,", '"q,'), ":3: not valid CSV"),
}


@pytest.mark.parametrize(("pods", "message"), FAULTS.values(), ids=FAULTS)
def test_faults(read, pods, message):
    with pytest.raises(InputError) as raised:
        read(pods)
    assert message in str(raised.value)


def test_times_are_read_only_if_wanted(read):
    assert not read(PODS.replace("45.5", "noon"), with_times=False).timed


@pytest.mark.parametrize("ratio", [0.5, 1.3, 4])
def test_inflating_stops_just_under_the_ratio(ratio):
    pods = [TracePod(f"p{n}", 1, 1, 1, 100 + n) for n in range(100)]
    trace = Trace([TraceNode("a", 1, 1, 15)], pods, timed=True)
    inflated = inflate(trace, ratio, seed=1)
    names = {pod.name for pod in inflated.pods}
    assert 0 <= ratio * 15_000 - sum(pod.gpu_milli for pod in inflated.pods) < 200
    assert len(names) == len(inflated.pods)
    assert (names >= {pod.name for pod in pods}) == (ratio > 1)
    assert not inflated.timed
    assert inflated == inflate(trace, ratio, seed=1) != inflate(trace, ratio, seed=2)


@pytest.mark.parametrize("ratio", [0, -1, float("nan"), float("inf"), 1e9])
def test_a_ratio_out_of_range_is_refused(ratio):
    with pytest.raises(InputError, match="the ratio must be above 0"):
        inflate(CLEAN, ratio, seed=0)
