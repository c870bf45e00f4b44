"""A host program's callbacks, kept from harming the actors that call them."""

import inspect
import traceback
from collections.abc import Callable, Sequence

import structlog

from hostler.scheduling.outcomes import Decision

_log = structlog.get_logger()

_ASYNC = "an observer must not be async; to await something, read decisions() or Service.events() in a task"


class Observer:
    """Raises TypeError for an async function. Errors are logged: the first, second, fourth and so on."""

    def __init__(self, function: Callable[[Sequence[Decision]], object]) -> None:
        if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
            raise TypeError(_ASYNC)
        self._function, self._error_count = function, 0

    def __call__(self, decisions: Sequence[Decision]) -> None:
        try:
            if inspect.iscoroutine(result := self._function(list(decisions))):
                result.close()
                raise TypeError(_ASYNC)
        except Exception:
            self._error_count += 1
            if self._error_count.bit_count() == 1:
                _log.error("an observer failed", count=self._error_count, exception=traceback.format_exc())
