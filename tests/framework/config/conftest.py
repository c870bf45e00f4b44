import sys

import pytest

from hostler import load_config


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads text or bytes from a file. Modules that it imports from beside the file are forgotten after."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(content, name="config.toml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    yield load
    for module in tmp_path.rglob("*.py"):
        if str(getattr(sys.modules.get(module.stem), "__file__", "")).startswith(str(tmp_path)):
            del sys.modules[module.stem]
