"""Circuit breakers, so that a plugin that hangs does not cost every one of its pods a deadline.

The usual breaker lets a call through now and then, to see whether the service is back. Under the lease, each
such call would hold up all pods again. So a `Breaker` refuses the call, and makes it in the background as a
*probe*, whose answer is thrown away. A `TrialBreaker` is the usual kind, for calls that cannot be repeated.
"""

import math
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Protocol

import anyio

from hostler.engine.errors import DeadlineMissed, PluginError, Unanswered
from hostler.engine.hooks import Hook

MAX_PROBES = 256
"""For each breaker, running or waiting to."""
RESTS = 9
"""After a missed deadline, so many more pass before another is risked under the lease."""
_MAX_REMEMBERED = 16_384

Job = Callable[[], Awaitable[object]]


class Background(Protocol):
    """What a running scheduler does for its plugins outside the cycle."""

    def start(self, job: Job) -> None: ...

    def pardon(self, uids: Collection[str]) -> None:
        """These pods failed only because a breaker refused them, and need not sit out their backoff."""

    def wake(self, plugin: str) -> None:
        """Retry the pods that the plugin has rejected. Any thread may call this."""


class Breaker:
    """For one plugin at one extension point. A *subject* is a pod's UID or a node's name.

    A missed deadline opens it, and the first probe that is answered closes it. The fault may lie with one pod
    or one node, and then others would close it at once. So a *suspect*, whose call or probe went unanswered,
    stays refused until a probe of its own is answered. `probing` has the subjects of unfinished probes.

    Pods that have not been tried yet may hang too. So for a while after a miss it is *wary*, and each pod's
    first call is a probe.
    """

    def __init__(self, background: Background, slots: anyio.CapacityLimiter, probing: set[str]) -> None:
        self._background, self._slots, self._probing = background, slots, probing
        self.is_open = self.is_retired = False
        self._suspects: dict[str, None] = {}
        self._refused: dict[str, None] = {}
        self._proven: dict[str, None] = {}
        self._missed_at = self._alarmed_at = self._waited_in_vain_at = -math.inf

    def admits(self, subject: str) -> bool:
        return not (self.is_open or subject in self._suspects or subject in self._probing)

    def suspects(self, subject: str) -> bool:
        return subject in self._suspects

    def lets_wait(self, uid: str, timeout_s: float) -> bool:
        """Whether this pod may hold up the others for a whole deadline."""
        is_wary = anyio.current_time() < self._alarmed_at + RESTS * timeout_s
        return self.admits(uid) and (not is_wary or uid in self._proven)

    def expects_answer(self, uid: str, timeout_s: float) -> bool:
        """Whether a probe is worth a short wait. It may be open only because nothing has been asked."""
        long_ago = anyio.current_time() - timeout_s
        is_stale = not self._probing and self._missed_at < long_ago
        return (
            (is_stale or not self.is_open) and self._waited_in_vain_at < long_ago and not self.suspects(uid)
        )

    def waited_in_vain(self) -> None:
        self._alarmed_at = self._waited_in_vain_at = anyio.current_time()

    def trip(self, suspects: Collection[str] = ()) -> None:
        self.is_open, self._missed_at = True, anyio.current_time()
        if suspects:
            self._alarmed_at, self._proven = self._missed_at, {}
            _remember(self._suspects, suspects)

    def refusal(self, hook: Hook, uid: str) -> PluginError:
        if hook.on_error != "ignore":
            _remember(self._refused, [uid])
        return refusal(hook)

    def has_room_for(self, subject: str) -> bool:
        return subject not in self._probing and len(self._probing) < MAX_PROBES

    def probe(self, subject: str, call: Job) -> anyio.Event:
        """Ask `has_room_for` first. The event is set when the probe has ended."""
        _remember(self._suspects, [subject])
        self._probing.add(subject)
        self._background.start(partial(self._probe, subject, call, ended := anyio.Event()))
        return ended

    def defer(self, subject: str, call: Job) -> None:
        """Make a call that must not be lost, and refuse the subject until it ends. It proves nothing."""
        if subject not in self._probing:
            self._probing.add(subject)
            self._background.start(partial(self._deferred, subject, call))

    async def _probe(self, subject: str, call: Job, ended: anyio.Event) -> None:
        async with self._slots:
            is_answered = not self.is_retired and await _is_answered(call)
        if is_answered:
            self.is_open = False
            self._suspects.pop(subject, None)
            _remember(self._proven, [subject])
        else:
            self._missed_at = anyio.current_time()
        self._end(subject, pardons=is_answered)
        ended.set()

    async def _deferred(self, subject: str, call: Job) -> None:
        async with self._slots:
            await _is_answered(call)
        self._end(subject, pardons=not (self.is_open or self.suspects(subject)))

    def _end(self, subject: str, *, pardons: bool) -> None:
        self._probing.discard(subject)
        if pardons and (uids := [uid for uid in self._refused if self.admits(uid)]):
            for uid in uids:
                del self._refused[uid]
            self._background.pardon(uids)


class TrialBreaker:
    """It opens when a call is missed and none was answered meanwhile, and closes on any answer. While it is
    open, `trials` calls may be under way, but none until `rest_s` after the last miss."""

    def __init__(self, trials: int, rest_s: float) -> None:
        self._trials, self._rest_s = trials, rest_s
        self._resting_until: float | None = None
        self._under_way = self._answered = 0

    def check(self, hook: Hook) -> None:
        until = self._resting_until
        if until is not None and (self._under_way >= self._trials or anyio.current_time() < until):
            raise refusal(hook)

    @contextmanager
    def calling(self, hook: Hook) -> Iterator[None]:
        self.check(hook)
        answered, self._under_way = self._answered, self._under_way + 1
        try:
            yield
        except DeadlineMissed as error:
            if answered == self._answered and error.plugin == hook.plugin:
                self._resting_until = anyio.current_time() + self._rest_s
            raise
        except PluginError:
            self._resting_until, self._answered = None, self._answered + 1
            raise
        else:
            self._resting_until, self._answered = None, self._answered + 1
        finally:
            self._under_way -= 1


def refusal(hook: Hook) -> PluginError:
    return hook.failure(
        f"not waited for, as an earlier call had no answer within {hook.timeout_s:g} s", Unanswered
    )


async def _is_answered(call: Job) -> bool:
    """An error that comes in time is an answer: it holds nobody up."""
    try:
        await call()
    except PluginError as error:
        return not isinstance(error, Unanswered)
    return True


def _remember(known: dict[str, None], more: Iterable[str]) -> None:
    """Nobody says when a pod or node is gone, so the oldest are forgotten."""
    known.update(dict.fromkeys(more))
    if len(known) > _MAX_REMEMBERED:
        for oldest in list(islice(known, len(known) - _MAX_REMEMBERED // 2)):
            del known[oldest]
