"""Seeded, lazy streams of pods, and the times at which they arrive."""

from hostler.load.arrivals import Arrival, due_times
from hostler.load.shapes import SHAPES, make_stream
from hostler.load.stream import Step, Stream

__all__ = ["SHAPES", "Arrival", "Step", "Stream", "due_times", "make_stream"]
