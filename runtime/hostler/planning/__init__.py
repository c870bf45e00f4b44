"""What-if questions, answered by the real engine on a copy or a fork of the cluster."""

from hostler.planning.simulate import Simulation, simulate

__all__ = ["Simulation", "simulate"]
