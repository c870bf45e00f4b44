"""A new plugin's package, from the files in plugin_template/."""

import keyword
import re
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

import hostler
from hostler.errors import InputError
from hostler.framework.registry import installed


def write_package(name: str) -> list[Path]:
    """Make the folder `name`, and return its files. Raises `InputError`, and never overwrites anything."""
    names, folder = _names(name), Path(name)
    try:
        folder.mkdir()
    except OSError as error:
        raise InputError(f"cannot make the folder {name}: {error.strerror}") from None
    written = []
    for template in files(__package__).joinpath("plugin_template").iterdir():
        path = folder / template.name.removesuffix(".in").replace("plugin", names["module"])
        path.write_text(Template(template.read_text("utf-8")).substitute(names), "utf-8")
        written.append(path)
    return sorted(written)


def _names(name: str) -> dict[str, str]:
    """``same-team``, ``same_team`` and ``SameTeam`` all come to the same."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise InputError(f"{name!r} cannot name a plugin: use letters, digits and dashes, as in same-team")
    words = re.split(r"[-_]|(?<=[a-z0-9])(?=[A-Z])", name)
    plugin = "".join(word[0].upper() + word[1:] for word in words)
    module = "_".join(["hostler", *words]).lower()
    if plugin in installed() or plugin in dir(hostler) or keyword.iskeyword(plugin) or find_spec(module):
        raise InputError(f"the name {plugin} is taken")
    return {"plugin": plugin, "module": module, "package": module.replace("_", "-")}
