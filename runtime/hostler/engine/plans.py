"""A profile's plugins, sorted out once for all pods that they cannot tell apart.

A plan follows from what ``applies`` and ``signature`` answer. They are first asked about a pod's spec alone,
and the plan then serves every template with that spec. Only if one of them reads the pod's metadata is it
made for each template. Either way, the same answers lead to the same plan.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from hostler.engine.answers import Scores, Verdicts
from hostler.engine.cache import Cached
from hostler.engine.drivers import SyncDriver
from hostler.engine.guarded_hook import GuardedHook
from hostler.engine.hooks import blame
from hostler.engine.plugin_set import PluginSet
from hostler.engine.ranking import Ranking
from hostler.engine.ranking_cache import FixedAnswers, MovingAnswers, is_fixed, is_moving
from hostler.engine.steps import Step
from hostler.engine.support import refusal_by_annotations, unsupported
from hostler.framework.handle import Handle
from hostler.framework.plugin import ROW, Plugin
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import NativePodGroup, Quantity
from hostler.snapshot.by_template import ByTemplate
from hostler.snapshot.pod_info import PodTemplate, ReadsMetadata, from_spec_alone
from hostler.snapshot.view import SnapshotView

M = TypeVar("M", FixedAnswers, MovingAnswers)

_MAX_CACHED_ROWS = 5_000_000
"""Plans times nodes. A plan keeps some 20 bytes for each node, so this bounds the cache near 100 MB."""
_MAX_SIGHTINGS = 4096
_FIRST_SIGHT = b""


class Plan(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """What to run for some pods. `hooks` is by method name. `refusal` says which of their fields Hostler
    cannot honour, if any. `unsteady` names the plugins whose verdict on a node may depend on more than that
    node, its pods and their signature.

    It `is_provisional` if it lacks a cache that the next such pod will get.
    """

    hooks: Mapping[str, tuple[GuardedHook, ...]]
    filters: list[Step[Verdicts]]
    scorers: list[Step[Scores]]
    refusal: str | None = None
    unsteady: frozenset[str] = frozenset()
    ranking: Ranking | None = None
    is_provisional: bool = False


class _Kept:
    """Plans by spec, or where that is None, by template."""

    def __init__(self, make: Callable[[PodTemplate], Plan], limit: Callable[[], int]) -> None:
        def from_spec(template: PodTemplate) -> Plan | None:
            with suppress(ReadsMetadata):
                return from_spec_alone(make, template)
            return None

        self.by_spec, self.by_template = ByTemplate(from_spec, limit), ByTemplate(make, limit)


class Plans(PluginSet):
    """Plans own the cached answers, so the bound on plans bounds those.

    It `may_ask_ahead` if some step does. Any thread may add a plugin to `outdated`, to drop its answers.
    """

    def __init__(
        self,
        profile: Profile,
        snapshot: SnapshotView,
        handle_of: Callable[[str], Handle],
        driver: SyncDriver,
        outdated: set[str],
        settings: Settings,
    ) -> None:
        super().__init__(profile, handle_of, driver)
        self._snapshot, self._outdated = snapshot, outdated
        self._cache, self._thread_rows = settings.cache, settings.thread_rows
        self.may_ask_ahead = self._cache and any(hook.may_ask_ahead for hook in self._made.values())
        self._choosy = [(n, p) for n, p in self.plugins.items() if type(p).applies is not Plugin.applies]
        groupers = (self.plugins[hook.plugin] for hook in self.hooks_at("group", "group_of"))
        self._knows_pod_groups = any(NativePodGroup in plugin.watches for plugin in groupers)
        self._bare, self._full = _Kept(self._make_bare, self._limit), _Kept(self._make_full, self._limit)
        self._earlier: _Kept | None = None
        self._subsets: dict[tuple[str, ...], Plan] = {}
        self._declaring: dict[Plan, list[tuple[str, Plugin, bool]]] = {}
        self._sighted: set[tuple[str, bytes]] = set()
        self._signed: WeakValueDictionary[tuple[object, ...], Plan] = WeakValueDictionary()
        self._cached: WeakValueDictionary[tuple[Step[Any], bytes], Step[Any]] = WeakValueDictionary()
        self._merged: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()

    def bare(self, template: PodTemplate) -> Plan:
        """The plan without caches, which a pod that is tied to a few nodes would not repay.

        Raises `PluginError`.
        """
        plan = self._bare.by_spec[template._spec_token] or self._bare.by_template[template._token]
        refusal = template.annotations and refusal_by_annotations(template)
        return replace(plan, refusal=refusal) if refusal else plan

    def of(self, template: PodTemplate) -> Plan:
        """Raises `PluginError`."""
        if not self._cache or (template.annotations and refusal_by_annotations(template)):
            return self.bare(template)
        while self._outdated:
            self._forget(self._outdated.pop())
        kept, spec_token = self._full, template._spec_token
        plan = kept.by_spec.get(spec_token) or kept.by_template.get(template._token)
        if plan is not None and not plan.is_provisional:
            return plan
        if plan is not None:  # `plan` keeps its answers alive for its successor
            kept.by_spec.pop(spec_token, None)
            kept.by_template.pop(template._token, None)
        return kept.by_spec[spec_token] or kept.by_template[template._token]

    def _forget(self, plugin: str) -> None:
        """Plans are made anew, with empty caches for it. Calls under way fill the old ones, unread."""
        if stale := [key for key in self._cached if key[0].name == plugin]:
            self._earlier = self._full  # so that other plugins' answers live on
            self._full = _Kept(self._make_full, self._limit)
            self._signed.clear()
            for key in stale:
                self._cached.pop(key, None)

    def _limit(self) -> int:
        return min(2048, max(16, _MAX_CACHED_ROWS // (len(self._snapshot.nodes) + 1)))

    def _make_bare(self, template: PodTemplate) -> Plan:
        left_out = []
        for name, plugin in self._choosy:
            try:
                if not plugin.applies(template):
                    left_out.append(name)
            except Exception as error:
                raise blame(name, "applies", error, self._meters.of(name, "applies")) from error
        plan = self._subsets.get(key := tuple(left_out)) or self._without(key)
        refusal = unsupported(template.spec, knows_pod_groups=self._knows_pod_groups)
        return replace(plan, refusal=refusal) if refusal else plan

    def _without(self, names: tuple[str, ...]) -> Plan:
        hooks = {m: tuple(h for h in found if h.plugin not in names) for m, found in self._hooks.items()}
        filters = [step for step in self._filters if step.name not in names]
        scorers = [step for step in self._scorers if step.name not in names]
        steady = {step.name for step in filters if step.eager and _is_steady(self.plugins[step.name])}
        unsteady = {step.name for step in filters} | {hook.plugin for hook in hooks["pre_filter"]}
        plan = self._subsets[names] = Plan(hooks, filters, scorers, None, frozenset(unsteady - steady))
        steps: list[Step[Any]] = [*filters, *scorers]
        self._declaring[plan] = [
            (name, plugin, plugin.depends.pods and all(step.eager for step in steps if step.name == name))
            for name in dict.fromkeys(step.name for step in steps)
            if (plugin := self.plugins[name]).depends is not None
        ]
        return plan

    def _make_full(self, template: PodTemplate) -> Plan:
        """Array answers that each placement outdates are cached only once their signature comes again,
        unless there are so many nodes that they belong in a thread."""
        bare = self._bare.by_spec[template._spec_token] or self._bare.by_template[template._token]
        if bare.refusal:
            return bare
        signatures, first_seen, is_quick = {}, [], len(self._snapshot.nodes) < self._thread_rows
        for name, plugin, waits_for_second in self._declaring[bare]:
            try:
                if (signature := plugin.signature(template)) is None:
                    continue
                signatures[name] = _encode(signature)
            except Exception as error:
                raise blame(name, "signature", error, self._meters.of(name, "signature")) from error
            if waits_for_second and is_quick and (name, signatures[name]) not in self._sighted:
                first_seen.append((name, signatures[name]))
                signatures[name] = _FIRST_SIGHT
        if len(self._sighted) >= _MAX_SIGHTINGS:
            self._sighted.clear()
        self._sighted.update(first_seen)
        key = bare, *signatures.items()
        return self._signed.get(key) or self._signed.setdefault(key, self._with_caches(bare, signatures))

    def _with_caches(self, bare: Plan, signatures: Mapping[str, bytes]) -> Plan:
        filters = [self._with_cache(step, signatures.get(step.name)) for step in bare.filters]
        scorers = [self._with_cache(step, signatures.get(step.name)) for step in bare.scorers]
        may_skip = {hook.plugin for hook in bare.hooks["pre_score"]}
        unskipped = [step for step in scorers if step.name not in may_skip]
        fixed = self._merge(FixedAnswers, [*filter(is_fixed, filters)], [*filter(is_fixed, unskipped)])
        moving = self._merge(MovingAnswers, [*filter(is_moving, filters)], [*filter(is_moving, unskipped)])
        ranking = Ranking(fixed, moving, filters, scorers, bare.hooks["pre_score"], signatures, bare.unsteady)
        is_provisional = _FIRST_SIGHT in signatures.values()
        return replace(bare, filters=filters, scorers=scorers, ranking=ranking, is_provisional=is_provisional)

    def _with_cache(self, step: Step[Any], signature: bytes | None) -> Step[Any]:
        depends = self.plugins[step.name].depends
        if not signature or depends is None:
            return step
        cached = self._cached.get((step, signature))
        if cached is None:
            cached = step.with_cache(Cached(self._snapshot, depends, step.blank(0)))
            self._cached[step, signature] = cached
        return cached

    def _merge(self, kind: type[M], filters: list[Step[Verdicts]], scorers: list[Step[Scores]]) -> M:
        key: tuple[object, ...] = kind, *filters, *scorers
        merged: M | None = self._merged.get(key)
        if merged is None:
            merged = self._merged[key] = kind(self._snapshot.nodes, filters, scorers, self._dtype)
        return merged


def _is_steady(plugin: Plugin) -> bool:
    """`depends` does not cover ``pre_filter``, which trials run again."""
    depends = None if hasattr(plugin, "pre_filter") else plugin.depends
    return depends is not None and not depends.kinds and (depends.reach == ROW or not depends.pods)


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Quantity):
        return value.nano
    raise TypeError(f"a signature cannot hold a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
