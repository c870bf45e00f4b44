"""Builders and fakes, for testing plugins and programs that embed Hostler."""

from hostler.testing.builders import make_node, make_pod

__all__ = ["make_node", "make_pod"]
