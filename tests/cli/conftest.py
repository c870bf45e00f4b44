import gc
import json
from typing import NamedTuple

import pytest
import structlog

from hostler.cli import main
from hostler.manifests import save


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def process_settings_restored():
    """A command sets up the collector and the logs for its whole process."""
    thresholds = gc.get_threshold()
    yield
    gc.unfreeze()
    gc.set_threshold(*thresholds)
    structlog.reset_defaults()


@pytest.fixture
def hostler(capsys, tmp_path):
    """Run a command in this process. `objects` are given to it as a file."""

    def run(*arguments, objects=None):
        if objects is not None:
            save(objects, tmp_path / "objects.json")
            arguments += ("-f", tmp_path / "objects.json")
        return Ran(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run
