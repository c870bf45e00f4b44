"""GPU allocation on the openb traces, inflated to 1.3: the table in docs/gpu-packing.md.

python -m benchmarks.gpu FOLDER [--seeds 10] [--config NAME ...] [--trace NAME ...]
"""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path
from statistics import mean


def run(folder: Path, trace: str, config: str, seed: int) -> tuple[float, float]:
    """The percentage allocated, and the CPU seconds of the whole command."""
    files = folder / "openb_node_list_gpu_node.csv", folder / f"openb_pod_list_{trace}.csv"
    flags = "--inflate", "1.3", "--config", config, "--seed", str(seed), "-o", "json"
    before_s = _children_cpu_s()
    output = subprocess.check_output([sys.executable, "-m", "hostler", "replay", *files, *flags])
    return 100 * json.loads(output)["summary"]["gpu_allocation"], _children_cpu_s() - before_s


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the openb CSV files are")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--config", nargs="+", default=["gpu-packing", "gpu-best-fit"])
    parser.add_argument("--trace", nargs="+", default=["default", "gpuspec33", "multigpu50"])
    args = parser.parse_args()
    print("| trace | profile | mean % | range % | slowest run, CPU s |\n| --- | --- | --- | --- | --- |")
    for config in args.config:
        for trace in args.trace:
            runs = [run(args.folder, trace, config, seed) for seed in range(args.seeds)]
            shares, cpu_s = zip(*runs, strict=True)
            spread = f"{min(shares):.2f} to {max(shares):.2f}"
            print(f"| {trace} | {config} | {mean(shares):.2f} | {spread} | {max(cpu_s):.1f} |", flush=True)


if __name__ == "__main__":
    main()
