"""Commands whose standard streams cannot be written."""

import json
import os
import subprocess
import sys

import pytest

from hostler.manifests import save
from hostler.testing import make_node, make_pod

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs Linux")


def run(arguments, redirection, **options):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "hostler", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, timeout=60, **options)


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_lost_note_changes_neither_the_answer_nor_the_status(tmp_path, redirection):
    save([make_node("a"), make_pod()], tmp_path / "cluster.json")
    (tmp_path / "skipped.yaml").write_text("{apiVersion: v1, kind: Secret, metadata: {name: s}}")
    done = run(["simulate", "-f", tmp_path, "-o", "json"], redirection)
    assert (done.returncode, json.loads(done.stdout)["pending"]) == (0, [])


def test_bad_usage_is_still_status_2_on_a_pipe_with_no_reader():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert run(["simulat"], "", stderr=pipe).returncode == 2


def test_an_answer_that_cannot_be_written_is_a_failure():
    done = run(["config", "show"], ">/dev/full", stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (3, b"error: [Errno 28] No space left on device\n")
