import pytest
import structlog

from hostler.cli import main

MISUSES = {
    "a shadow of nothing": (["--shadow"], "--shadow follows a real cluster"),
    "a demo on a real cluster": (["--demo", "--kubeconfig=missing"], "cannot go with a real one"),
    "a missing kubeconfig": (["--kubeconfig=missing"], "missing"),
    "a missing file": (["-f", "missing.yaml"], "missing.yaml"),
    "no port": (["--listen=localhost"], "HOST:PORT"),
    "nobody to vouch for tokens": (["--require-token"], "token file"),
}


@pytest.mark.parametrize(("arguments", "words"), MISUSES.values(), ids=MISUSES)
def test_a_misuse_is_named(monkeypatch, capsys, arguments, words):
    monkeypatch.setattr("hostler.cli.serve.calm_collector", lambda: None)
    try:
        assert main(["serve", *arguments]) == 2
    finally:
        structlog.reset_defaults()
    assert words in capsys.readouterr().err
