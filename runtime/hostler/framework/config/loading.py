"""A name or a path to a checked configuration."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path

from msgspec.structs import replace

from hostler.errors import InputError, did_you_mean
from hostler.framework.config.layout import from_tables
from hostler.framework.config.model import Config
from hostler.framework.config.rules import cautions, check
from hostler.framework.config.upstream import from_documents
from hostler.framework.profile import Profile
from hostler.manifests.documents import parse_documents
from hostler.manifests.problems import FieldError, printable
from hostler.manifests.text import read_text, source_name

_MAX_CHARACTERS = 16 << 20
_YAML_OR_JSON = re.compile(r"""^\s*(- )?["']?(apiVersion|kind)["']?\s*:|\A\s*\{""", re.MULTILINE)


def load_config(name_or_path: str | Path | None = None) -> Config:
    """Read a TOML file, a bundled profile, or a KubeSchedulerConfiguration in YAML or JSON.

    None gives the default profile, and ``-`` reads standard input. Raises `InputError`.
    A file can name Python modules as plugins, so load only files that you would run.
    """
    if name_or_path is None:
        return Config(profiles=[Profile.default()])
    path = _locate(name_or_path)
    text, source = read_text(path), source_name(path)
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"{source}: too large for a configuration, at over {_MAX_CHARACTERS:,} characters")
    file = path.absolute() if str(path) != "-" and path.is_file() else None
    try:
        config = _parse(text, source, file)
        check(config)
    except FieldError as fault:
        raise fault.about(source) from None
    except RecursionError:
        raise InputError(f"{source}: nested deeper than the limit of some hundreds of levels") from None
    notes = [*config.notes, *(line for profile in config.profiles for line in cautions(profile))]
    return replace(config, notes=[f"{source}: {printable(note)}" for note in notes], path=file)


def bundled() -> dict[str, Path]:
    """The profiles that ship with Hostler. An editable install's copies go stale, so a checkout's win."""
    checkout = Path(__file__).parents[4]
    in_checkout = Path(__file__).parents[3].name == "runtime" and (checkout / "configs").is_dir()
    folder = checkout / "configs" if in_checkout else Path(str(files("hostler_configs") / "_")).parent
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _locate(name_or_path: str | Path) -> Path:
    """A bare word is a bundled profile's name before it is a file's."""
    name = name_or_path
    if isinstance(name, str) and re.fullmatch(r"(\w[\w-]{0,99})?", name):
        profiles = bundled()
        if name in profiles:
            return profiles[name]
        if not Path(name).is_file():
            raise InputError(f"no file or bundled profile is called {name!r}{did_you_mean(name, profiles)}")
    return Path(name)


def _parse(text: str, source: str, file: Path | None) -> Config:
    """The text decides the format, since a mounted or piped file may have any name."""
    if not text.strip():
        raise InputError(f"{source}: the file is empty")
    text = re.sub(r"\r\n?", "\n", text)
    try:
        tables = tomllib.loads(text)
    except ValueError as error:
        if _YAML_OR_JSON.search(text) or (file and file.suffix.lower() in (".yaml", ".yml", ".json")):
            return from_documents(parse_documents(text.encode(), source), source)
        place = re.search(r"\(at line ([0-9]+), column [0-9]+\)$", str(error))
        line = ": " + text.split("\n")[int(place[1]) - 1].strip(" \t") if place else ""
        raise InputError(f"{source}: not valid TOML: {printable(f'{error}{line}')}") from None
    return from_tables(tables, file and file.parent)
