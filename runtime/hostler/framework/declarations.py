"""Validate plugin declarations. A mistake would otherwise crash an actor, or leave a method uncalled."""

import inspect
from collections.abc import Collection, Iterator

from hostler.framework.events import Event
from hostler.framework.plugin import POINTS, SYNCHRONOUS, Depends, Plugin
from hostler.objects import Object

_OF_TEMPLATES = ("applies", "signature", "could_help")
_METHODS = {*SYNCHRONOUS, *_OF_TEMPLATES, *(method for methods in POINTS.values() for method in methods)}
_MARKS = {"by_usage": ("filter", "score"), "by_range": ("normalize_score",)}
_BY_LETTERS = {method.replace("_", ""): method for method in _METHODS}


def declaration_errors(plugin: Plugin) -> Iterator[str]:
    if not _is_collection_of_kinds(plugin.watches):
        yield "watches must be a tuple of kinds from hostler.objects, such as (Namespace,)"
    if plugin.wakes_on is not None and not _is_collection_of_kinds(plugin.wakes_on, or_events=True):
        yield "wakes_on must be a tuple of events and kinds, such as (Event.NODE_LABELS,)"
    if not isinstance(plugin.depends, Depends | None):
        yield "depends must be made by calling Depends()"
    elif plugin.depends and not _is_collection_of_kinds(plugin.depends.kinds):
        yield "depends.kinds must be a tuple of kinds from hostler.objects, such as (Namespace,)"
    if not isinstance(plugin.timeout_s, int | float | None):
        yield "timeout_s must be a number"
    for method in _OF_TEMPLATES:
        if inspect.iscoroutinefunction(getattr(plugin, method)):
            yield f"{method} cannot be async"
    if hasattr(plugin, "dispatch_jobs") and not inspect.iscoroutinefunction(plugin.dispatch_jobs):
        yield "dispatch_jobs must be async"
    for mark, methods in _MARKS.items():
        for method in sorted(_METHODS.difference(methods)):
            if getattr(getattr(plugin, method, None), mark, None) is True:
                yield f"{method} cannot be marked {mark}, which is for {' and '.join(methods)}"
    for name in dir(type(plugin)):
        meant = _BY_LETTERS.get(name.replace("_", "").lower())
        if meant and not name.startswith("_") and not hasattr(plugin, meant):
            yield f"{name} would never be called; did you mean {meant!r}?"


def _is_collection_of_kinds(value: object, *, or_events: bool = False) -> bool:
    return isinstance(value, Collection) and all(
        (isinstance(each, type) and issubclass(each, Object)) or (or_events and isinstance(each, Event))
        for each in value
    )
