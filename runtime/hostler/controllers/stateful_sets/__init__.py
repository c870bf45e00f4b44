"""The StatefulSet controller."""

from hostler.controllers.stateful_sets.controller import StatefulSets

__all__ = ["StatefulSets"]
