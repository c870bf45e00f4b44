"""Waits on a trace of training jobs, under `batch` and under Kueue's two orders: the table in docs/queues.md.

    python -m benchmarks.jobs NODES.csv JOBS.csv [--no-variants]

The two orders are `batch` with no reservation, oldest first. They do not read time limits.
"""

import json
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import cyclopts

from benchmarks.offline import hostler
from hostler.framework.config.loading import bundled

RESERVING = "reserve_after_s = 3600"
FIFO = 'order = "fifo"'
RUNS = [
    ("best-effort FIFO", FIFO, []),
    ("strict FIFO", f"{FIFO}\nstrict = true", []),
    ("`batch`", RESERVING, []),
    ("`batch`, limits 3 times as long", RESERVING, ["--scale-limits", "3"]),
    ("`batch`, no limits", RESERVING, ["--no-limits"]),
]


def main(nodes: Path, jobs: Path, *, variants: bool = True) -> None:
    batch, means_h = bundled()["batch"].read_text(), []
    if RESERVING not in batch:
        sys.exit(f"the profile batch no longer has the line {RESERVING}")
    print("| order | mean wait | of multi-node jobs | longest wait | replayed in |\n|" + " --- |" * 5)
    with tempfile.TemporaryDirectory() as folder:
        for title, arguments, flags in RUNS if variants else RUNS[:3]:
            (profile := Path(folder, "profile.toml")).write_text(batch.replace(RESERVING, arguments))
            started = perf_counter()
            ran = hostler("replay", nodes, jobs, "--config", profile, *flags, "-o", "json")
            took_s, summary = perf_counter() - started, json.loads(ran.output)["summary"]
            if summary["never_started_count"]:
                sys.exit(f"{summary['never_started_count']} jobs never started under {title}")
            waits = (
                summary["wait_s"]["mean"],
                summary["multi_node"]["wait_s"]["mean"],
                summary["wait_s"]["max"],
            )
            means_h.append([each / 3600 for each in waits])
            print(
                "| {} | {:.2f} h | {:.1f} h | {:.0f} h | {:.0f} s |".format(title, *means_h[-1], took_s),
                flush=True,
            )
    best_effort, strict, ours = means_h[:3]
    print(f"\nMean wait: {ours[0] / best_effort[0]:.2f} of best-effort FIFO's.")
    print(f"Multi-node jobs: {ours[1] / strict[1]:.2f} of strict FIFO's.")


if __name__ == "__main__":
    cyclopts.run(main)
