"""Seeded, lazy streams of pods, the times at which they arrive, and runs that measure them."""

from hostler.load.arrivals import Arrival, due_times
from hostler.load.meter import LoadReport
from hostler.load.mix import make_mix
from hostler.load.runner import run_load
from hostler.load.search import RateSearch, RateTrial, find_rate
from hostler.load.shapes import SHAPES, make_stream
from hostler.load.stream import Step, Stream
from hostler.scheduling.causes import PendingCause

__all__ = [
    "SHAPES",
    "Arrival",
    "LoadReport",
    "PendingCause",
    "RateSearch",
    "RateTrial",
    "Step",
    "Stream",
    "due_times",
    "find_rate",
    "make_mix",
    "make_stream",
    "run_load",
]
