import anyio.to_thread
import pytest


@pytest.fixture
def virtual_time(autojump_clock, monkeypatch):
    """Parsing stays on the event loop, or the clock would jump to the request's deadline meanwhile."""

    async def in_place(function):
        return function()

    monkeypatch.setattr(anyio.to_thread, "run_sync", in_place)
    return autojump_clock
