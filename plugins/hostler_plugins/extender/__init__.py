"""HTTPExtender: a web service that filters, scores, vets evictions or binds, by kube-scheduler's protocol."""

from hostler_plugins.extender.plugin import HTTPExtender

__all__ = ["HTTPExtender"]
