"""The long-running service: a scheduler with leader election, health, metrics and a JSON API."""

from hostler.service.listener import Listener
from hostler.service.service import Service

__all__ = ["Listener", "Service"]
