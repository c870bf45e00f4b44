"""What profiles must be like to work, in either format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from hostler.framework.config.model import Config
from hostler.framework.plugin import POINTS
from hostler.framework.profile import DEFAULT_PLUGINS, LAST_BINDER, MAX_TOTAL_WEIGHT, PluginUse, Profile
from hostler.manifests.problems import FieldError

PREPARED_BY = {"filter": "pre_filter", "score": "pre_score"}
"""A plugin may read at the first point what it worked out at the second."""


def arranged(uses: Iterable[PluginUse], order: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """`Profile.points` for the names that run at every point. It has only the points that need an entry, so
    that profiles which act alike are equal."""
    natural, points = Profile(plugins=tuple(uses)), {}
    for point in POINTS:
        serving = names_at(natural, point)
        if (wanted := [name for name in order[point] if name in serving]) != serving:
            points[point] = tuple(wanted)
    return points


def names_at(profile: Profile, point: str) -> list[str]:
    return [use.name for use in profile.at(point)]


def check(config: Config) -> None:
    """Raises `FieldError`."""
    if config.settings.max_backoff_s < config.settings.initial_backoff_s:
        raise FieldError("", "the maximum backoff is shorter than the initial one")
    for position, profile in enumerate(config.profiles):
        if problem := next(_problems(profile, config.profiles[:position]), None):
            raise FieldError(f"profiles[{position}]", problem)


def _problems(profile: Profile, earlier: Sequence[Profile]) -> Iterator[str]:
    if any(other.name == profile.name for other in earlier):
        yield f"an earlier profile has the scheduler name {profile.name!r} too"
    if not profile.at("bind"):
        yield f"no plugin binds pods; enable {LAST_BINDER}"
    sorters = names_at(profile, "queue_sort")
    if not sorters:
        yield "no plugin sorts the queue; enable PrioritySort"
    if len(sorters) > 1:
        yield f"only one plugin can sort the queue; switch off all but one of {', '.join(sorters)}"
    if len(dispatchers := names_at(profile, "dispatch")) > 1:
        yield f"only one plugin can dispatch jobs; switch off all but one of {', '.join(dispatchers)}"
    if earlier and _sorting(profile) != _sorting(earlier[0]):
        yield "profiles share one queue, so all need the same queue sort plugin, with the same arguments"
    if (total := sum(use.weight for use in profile.at("score"))) > MAX_TOTAL_WEIGHT:
        heaviest = max(profile.at("score"), key=lambda use: use.weight).name
        yield f"the weights add up to {total:,}, which is over {MAX_TOTAL_WEIGHT:,}; lower that of {heaviest}"
    for point, preparation in PREPARED_BY.items():
        for use in profile.at(point):
            if use.serves(preparation) and use.name not in names_at(profile, preparation):
                yield f"{use.name} needs {preparation} for as long as it runs at {point}"


def _sorting(profile: Profile) -> list[tuple[object, object]]:
    return [(use.plugin, use.args) for use in profile.at("queue_sort")]


def cautions(profile: Profile) -> Iterator[str]:
    """A line for each thing that works, but may well not be meant."""
    for point in "pre_enqueue", "filter":
        running = {use.plugin for use in profile.at(point)} | set(names_at(profile, point))
        defaults = (PluginUse.of(name) for name in DEFAULT_PLUGINS)
        off = [use.name for use in defaults if use.serves(point) and not {use.name, use.plugin} & running]
        if off:
            yield f"profile {profile.name} does not enforce the hard constraints of {', '.join(off)}"
    binders = names_at(profile, "bind")
    if LAST_BINDER in binders[:-1]:
        yield f"profile {profile.name}: {LAST_BINDER} takes every pod, so {binders[-1]} never binds"
