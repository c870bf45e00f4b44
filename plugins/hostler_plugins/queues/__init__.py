"""Shares a cluster between teams: quotas, fair order, reclaim, reservation and backfill."""

from .plugin import Queues

__all__ = ["Queues"]
