"""A profile's plugins, sorted out once for each pod template."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import numpy as np

from hostler.engine.answers import Scores, Verdicts
from hostler.engine.cache import Cached
from hostler.engine.drivers import SyncDriver
from hostler.engine.guarded_hook import GuardedHook
from hostler.engine.hooks import blame
from hostler.engine.meters import Meters
from hostler.engine.ranking_cache import RankingCache, is_steady
from hostler.engine.steps import Step
from hostler.engine.support import unsupported
from hostler.errors import InputError
from hostler.framework.declarations import declaration_errors
from hostler.framework.handle import Handle
from hostler.framework.plugin import MAX_SCORE, POINTS, Plugin
from hostler.framework.profile import MAX_TOTAL_WEIGHT, PluginUse, Profile
from hostler.objects import Quantity
from hostler.snapshot.by_template import ByTemplate
from hostler.snapshot.pod_info import PodTemplate
from hostler.snapshot.view import SnapshotView

_MAX_CACHED_ROWS = 5_000_000
"""Plans times nodes. A plan keeps some 20 bytes for each node, so this bounds the cache near 100 MB."""

_HOOKS = {
    "group": ("place_group",),
    "pre_filter": ("pre_filter", "add_pod", "remove_pod"),
    **{point: POINTS[point] for point in ("post_filter", "pre_score", "reserve")},
    **{point: POINTS[point] for point in ("permit", "pre_bind", "bind", "post_bind")},
}


class Plan(msgspec.Struct):
    """What to run for the pods of one template. `hooks` is by method name. `refusal` says which of their
    fields Hostler cannot honour, if any.

    From its second pod on, it has a `shortcut`: a ranking by its steady steps, and a plan of the others.
    """

    hooks: Mapping[str, tuple[GuardedHook, ...]]
    filters: list[Step[Verdicts]]
    scorers: list[Step[Scores]]
    refusal: str | None
    shortcut: "tuple[RankingCache, Plan] | None" = None
    uses: int = 0


class Plans:
    """Owns a profile's plugin instances. Plans own the cached answers, so the bound on plans bounds those.

    It `may_ask_ahead` if some step does. Any thread may add a plugin to `outdated`, to drop its answers.
    """

    def __init__(
        self,
        profile: Profile,
        snapshot: SnapshotView,
        handle_of: Callable[[str], Handle],
        driver: SyncDriver,
        outdated: set[str],
        *,
        cache: bool,
    ) -> None:
        self._profile, self._snapshot, self._cache, self._meters = profile, snapshot, cache, driver.meters
        self.plugins = {use.name: _start(use, handle_of(use.name)) for use in profile.plugins}
        self._outdated = outdated
        self._earlier_plans: list[Plan] = []
        self._guards = {use.name: driver.guard(profile, use) for use in profile.plugins}
        self._made: dict[tuple[str, str], GuardedHook] = {}
        self._hooks = {
            method: self.hooks_at(point, method) for point, methods in _HOOKS.items() for method in methods
        }
        self._filters = [
            Step(use.name, self._hook(use, "filter"), self._hook(use, "filter_nodes"), Verdicts)
            for use in profile.at("filter")
        ]
        self._filters.sort(key=lambda step: not step.eager)
        total_weight = sum(abs(use.weight) for use in profile.at("score"))
        if total_weight > MAX_TOTAL_WEIGHT:
            raise InputError(f"profile {profile.name}: the weights add up to over {MAX_TOTAL_WEIGHT:,}")
        self._dtype = np.int16 if total_weight * MAX_SCORE < 2**15 else np.int32
        self._scorers = [self._scorer(use) for use in profile.at("score")]
        self.may_ask_ahead = cache and any(hook.may_ask_ahead for hook in self._made.values())
        self._choosy = [(n, p) for n, p in self.plugins.items() if type(p).applies is not Plugin.applies]
        self._plans = ByTemplate(self._make, self._limit)
        self._subsets: dict[frozenset[str], Plan] = {}
        self._cached: WeakValueDictionary[tuple[Step[Any], bytes], Step[Any]] = WeakValueDictionary()
        self._rankings: WeakValueDictionary[tuple[Step[Any], ...], RankingCache] = WeakValueDictionary()

    def hooks_at(self, point: str, method: str) -> tuple[GuardedHook, ...]:
        return tuple(filter(None, (self._hook(use, method) for use in self._profile.at(point))))

    def retire(self) -> list[GuardedHook]:
        """Start no more probes. Returns the ``close`` methods, which are to be called now."""
        for guard in self._guards.values():
            guard.retire()
        return list(filter(None, (self._hook(use, "close") for use in self._profile.plugins)))

    def _hook(self, use: PluginUse, method: str) -> GuardedHook | None:
        plugin, key = self.plugins[use.name], (use.name, method)
        if key not in self._made and hasattr(plugin, method):
            meter, guard = self._meters.of(*key), self._guards[use.name]
            self._made[key] = GuardedHook(use, plugin, method, self._profile.plugin_timeout_s, meter, guard)
        return self._made.get(key)

    def _scorer(self, use: PluginUse) -> Step[Scores]:
        one, many, normalize = (self._hook(use, name) for name in ("score", "score_nodes", "normalize_score"))
        blank = partial(Scores, None if normalize else self._dtype)
        return Step(use.name, one, many, blank, normalize, use.weight, self._dtype)

    def of(self, template: PodTemplate) -> Plan:
        """Raises `PluginError`."""
        while self._outdated:
            self._forget(self._outdated.pop())
        return self._plans[template._token]

    def _forget(self, plugin: str) -> None:
        """Plans are made anew, with empty caches for it. Calls under way fill the old ones, unread."""
        if stale := [key for key in self._cached if key[0].name == plugin]:
            self._earlier_plans = list(self._plans.values())  # so that other plugins' answers live on
            self._plans.clear()
            for key in stale:
                self._cached.pop(key, None)

    def _limit(self) -> int:
        return min(2048, max(16, _MAX_CACHED_ROWS // (len(self._snapshot.nodes) + 1)))

    def shortcut(self, plan: Plan) -> "tuple[RankingCache, Plan] | None":
        """Count one more pod for the plan. A template that comes only once does not repay a ranking
        cache."""
        plan.uses += 1
        if plan.uses == 2 and self._cache and not plan.refusal:
            may_skip = {hook.plugin for hook in plan.hooks["pre_score"]}
            filters = [step for step in plan.filters if is_steady(step)]
            scorers = [step for step in plan.scorers if is_steady(step) and step.name not in may_skip]
            rest = Plan(
                plan.hooks,
                [step for step in plan.filters if step not in filters],
                [step for step in plan.scorers if step not in scorers],
                None,
            )
            ranking = RankingCache(self._snapshot._table, filters, scorers, self._dtype)
            plan.shortcut = self._rankings.setdefault((*filters, *scorers), ranking), rest
        return plan.shortcut

    def _make(self, template: PodTemplate) -> Plan:
        left_out = []
        for name, plugin in self._choosy:
            try:
                if not plugin.applies(template):
                    left_out.append(name)
            except Exception as error:
                raise blame(name, "applies", error, self._meters.of(name, "applies")) from error
        base = self._without(frozenset(left_out))
        signatures: dict[str, bytes | None] = {}
        filters = self._with_caches(base.filters, template, signatures)
        scorers = self._with_caches(base.scorers, template, signatures)
        return Plan(base.hooks, filters, scorers, unsupported(template))

    def _without(self, names: frozenset[str]) -> Plan:
        if names not in self._subsets:
            self._subsets[names] = Plan(
                {m: tuple(h for h in hooks if h.plugin not in names) for m, hooks in self._hooks.items()},
                [step for step in self._filters if step.name not in names],
                [step for step in self._scorers if step.name not in names],
                None,
            )
        return self._subsets[names]

    def _with_caches(
        self, steps: Iterable[Step[Any]], template: PodTemplate, signatures: dict[str, bytes | None]
    ) -> list[Step[Any]]:
        planned = []
        for step in steps:
            plugin, signature = self.plugins[step.name], None
            if self._cache and plugin.depends is not None:
                if step.name not in signatures:
                    signatures[step.name] = _signature(step.name, plugin, template, self._meters)
                signature = signatures[step.name]
            if plugin.depends is None or signature is None:
                planned.append(step)
                continue
            cached = self._cached.get((step, signature))
            if cached is None:
                cached = step.with_cache(Cached(self._snapshot, plugin.depends, step.blank(0)))
                self._cached[step, signature] = cached
            planned.append(cached)
        return planned


def _start(use: PluginUse, handle: Handle) -> Plugin:
    try:
        plugin = use.plugin(use.args, handle)
    except Exception as error:
        raise InputError(f"plugin {use.name} cannot start: {error}") from error
    if problem := next(declaration_errors(plugin), None):
        raise InputError(f"plugin {use.name} cannot start: {problem}")
    return plugin


def _signature(name: str, plugin: Plugin, template: PodTemplate, meters: Meters) -> bytes | None:
    try:
        signature = plugin.signature(template)
        return None if signature is None else _encode(signature)
    except Exception as error:
        raise blame(name, "signature", error, meters.of(name, "signature")) from error


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Quantity):
        return value.nano
    raise TypeError(f"a signature cannot hold a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
