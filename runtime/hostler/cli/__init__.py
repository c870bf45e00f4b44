"""The ``hostler`` command. `app` lists the commands, and each has a module of its own."""

from hostler.cli.app import main

__all__ = ["main"]
