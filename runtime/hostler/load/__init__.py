"""Seeded, lazy streams of pods, the times at which they arrive, and runs that measure them."""

from hostler.load.arrivals import Arrival, due_times
from hostler.load.runner import LoadReport, run_load
from hostler.load.shapes import SHAPES, make_stream
from hostler.load.stream import Step, Stream

__all__ = [
    "SHAPES",
    "Arrival",
    "LoadReport",
    "Step",
    "Stream",
    "due_times",
    "make_stream",
    "run_load",
]
