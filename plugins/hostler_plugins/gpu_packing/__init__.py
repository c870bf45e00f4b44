"""Scores that pack GPUs, whether they are devices in ResourceSlices or plain counts on nodes.

`gpus` follows what is free on each node, and `requests` reads what a pod wants. `GpuPacking` learns a `mix`
of requests, and estimates `fragmentation` from it. `GpuBestFit` is the baseline.
"""

from hostler_plugins.gpu_packing.best_fit import GpuBestFit
from hostler_plugins.gpu_packing.plugin import GpuPacking

__all__ = ["GpuBestFit", "GpuPacking"]
