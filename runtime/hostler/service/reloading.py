"""Following the configuration file.

Its bytes are polled, which sees an editor's rename and a ConfigMap's swapped link alike. A change counts once
it has stood for one poll, because half a file can be a valid one.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import structlog

from hostler.cluster.errors import ClusterError
from hostler.engine.errors import PluginError
from hostler.errors import InputError
from hostler.framework.config import load_config
from hostler.framework.profile import Profile

_log = structlog.get_logger()

_POLL_S = 0.5


class Reloader:
    """`on_result` hears whether each reload succeeded."""

    def __init__(
        self,
        path: Path | None,
        apply: Callable[[Sequence[Profile]], Awaitable[None]],
        on_result: Callable[[bool], None],
    ) -> None:
        self._path, self._apply, self._on_result = path, apply, on_result
        self._tried, self._asked = self._contents(), False

    def ask(self) -> None:
        self._asked = True
        if self._path is None:
            _log.info("there is no configuration file to read again")

    async def run(self) -> None:
        before = self._tried
        while self._path:
            await anyio.sleep(_POLL_S)
            contents = self._contents()
            if contents == before and (self._asked or contents != self._tried):
                self._asked = False
                self._on_result(await self._reload())
                self._tried = contents
            before = contents

    def _contents(self) -> bytes | None:
        with suppress(OSError):
            return self._path.read_bytes() if self._path else None
        return None

    async def _reload(self) -> bool:
        try:
            config = load_config(self._path)
            await self._apply(config.profiles)
        except (InputError, PluginError, ClusterError) as error:
            _log.error("the configuration was refused, and the old profiles stay", error=str(error))
            return False
        _log.info("reloaded the profiles; other settings wait for a restart", notes=config.notes)
        return True
