"""Finding plugins by name."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from hostler.errors import InputError, did_you_mean
from hostler.framework.plugin import Plugin

GROUP = "hostler.plugins"


@cache
def installed() -> dict[str, EntryPoint]:
    """The plugins that installed packages offer, built-in ones included."""
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def find_plugin(name: str) -> type[Plugin]:
    """The class behind an entry point's name or ``module:Class``. Raises `InputError`."""
    entry = EntryPoint(name, name, GROUP) if ":" in name else installed().get(name)
    if entry is None:
        raise InputError(f"no plugin called {name!r} is installed{did_you_mean(name, installed())}")
    try:
        found = entry.load()
    except Exception as error:
        raise InputError(f"cannot load the plugin {name!r}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Plugin)):
        raise InputError(f"{name!r} is not a subclass of hostler.Plugin")
    return found
