"""What takes the place of a plugin's answer after an error that is not to fail the pod."""

import math
from time import monotonic

import structlog

from hostler.engine.errors import PluginError
from hostler.engine.hooks import Hook
from hostler.framework.handle import Nomination
from hostler.framework.status import Code, Status

_log = structlog.get_logger()

_LOG_EVERY_S = 60.0

_OTHER_CODES = {"pre_filter": Code.SKIP, "pre_score": Code.SKIP, "permit": Code.WAIT}
_OTHER_TYPES = {"pre_filter": (set, frozenset), "post_filter": (Nomination,)}
_NO_OPINION = {"pre_filter": Status.SKIP, "pre_score": Status.SKIP, "score": 0, "score_nodes": 0}


def check_answer(hook: Hook, answer: object) -> None:
    """Raises `PluginError` for a wrong answer about a whole pod, as whoever reads it would."""
    if not isinstance(answer, _OTHER_TYPES.get(hook.method, ())):
        status = hook.status(answer, _OTHER_CODES.get(hook.method))
        if status and status.rejects and hook.method == "pre_score":
            raise hook.failure(status.message)


class Tolerance:
    """`rejections` rises whenever an error rules out nodes, which may therefore fit at the next try."""

    def __init__(self) -> None:
        self.rejections = 0
        self._logged_at: dict[tuple[str, str], float] = {}

    def stand_in(self, hook: Hook, error: PluginError) -> object:
        """The hook's meter has counted the error. It is logged once a minute at most."""
        if monotonic() >= self._logged_at.get((hook.plugin, hook.method), -math.inf) + _LOG_EVERY_S:
            self._logged_at[hook.plugin, hook.method] = monotonic()
            _log.warning(
                "going on after a plugin's error",
                error=str(error),
                on_error=hook.on_error,
                errors_so_far=hook.meter.error_count,
            )
        if hook.on_error == "ignore":
            return _NO_OPINION.get(hook.method)
        self.rejections += 1
        return Status.unresolvable(f"node(s) could not be checked by plugin {hook.plugin}")
