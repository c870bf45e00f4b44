"""The manual's one ``kubectl get`` line asks for all that Hostler reads, and nothing that a server lacks."""

import subprocess

import pytest

from hostler.objects import KINDS
from tests.docs.test_manual import ROOT

ON_EVERY_SERVER = (
    "",
    "apps",
    "autoscaling",
    "batch",
    "policy",
    "node.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
)
EVERY_KIND = {(kind.plural, kind.api_version.rpartition("/")[0]) for kind in KINDS.values()}
STOCK_KINDS = {(plural, group) for plural, group in EVERY_KIND if group in ON_EVERY_SERVER}
FAKE_KUBECTL = 'kubectl() { if [ "$1" = get ]; then echo "$2"; else cat served; fi; }'


@pytest.mark.parametrize("served", [EVERY_KIND, STOCK_KINDS], ids=["every kind", "stock kinds"])
def test_the_line_asks_for_each_kind_that_is_read_and_served(served, tmp_path):
    lines = (ROOT / "docs/commands.md").read_text().splitlines()
    [line] = [each for each in lines if each.startswith("kubectl get")]
    names = [f"{plural}.{group}".rstrip(".") for plural, group in served]
    (tmp_path / "served").write_text("\n".join([*names, "secrets", "nodes.metrics.k8s.io"]))
    subprocess.run(["sh", "-c", f"{FAKE_KUBECTL}\n{line}"], cwd=tmp_path, check=True)
    asked = (tmp_path / "cluster.json").read_text().strip().split(",")
    assert sorted(name.partition(".")[0] for name in asked) == sorted(plural for plural, _ in served)
