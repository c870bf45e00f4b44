"""docs/api.md, made from the source's signatures and docstrings: ``python -m tests.docs.reference``."""

import ast
import importlib
import inspect
import re
import sys
from functools import cache
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/api.md"
MODULES = ["hostler"] + [
    f"hostler.{name}" for name in ("manifests", "planning", "load", "controllers", "testing", "objects")
]
HEAD = """\
# API reference

A program that uses only what this page lists keeps working in later releases. So does one that uses the
[extension points](plugin-reference.md#extension-points), the built-in plugins' names and arguments, the
commands' flags and JSON, or the HTTP routes. Any other name, parameter or module may change, and so may a
parameter whose type is not listed here. Records may gain fields, so make them with keywords. `Cluster`,
`Handle` and the other protocols may gain methods. [Embedding](embedding.md) and [writing plugins](plugins.md)
show the parts at work.

`python -m tests.docs.reference` writes this page from the source.
"""
HANDED_OUT = {"Categories", "NodeView", "Nodes", "PodTemplate", "SnapshotView", "WaitingPod"}
HANDED_OUT |= {"ChangeSet", "FilterFailed", "PluginError"}
"""Classes that only Hostler makes."""
ONLY = {
    "ChangeSet": {"warnings"},
    "DurableCluster": {"__init__", "close", "is_new", "problem"},
    "InstanceTypes": {"__init__", "priced"},
    "KubernetesCluster": {"connect", "may_write", "get_document"},
    "Modeler": {"assume", "forget", "forget_by_key", "list", "observe", "delete"},
    "NodePool": {"metadata"},
    "Sandbox": {"of", "placed", "pending", "preempted"},
    "Scheduler": {"__init__", "cluster", "profiles", "settings", "observe", "decisions", "resume", "pause"}
    | {"settle", "reload", "with_modeler", "statistics"},
}
"""Classes whose other members are for Hostler itself."""
LEFT_OUT = {
    "EmbeddedCluster": {"storage", "clock", "update", "disrupt", "in_memory", "write", "keep_document"},
    "Finding": {"of"},
    "Fork": {"is_kept"},
    "Node": {"is_unreachable"},
    "Nodes": {"detached"},
    "Placement": {"attempt", "held"},
    "Plugin": {"args_type"},
    "PluginUse": {"of", "serves"},
    "PodInfo": {"updated"},
    "Profile": {"points"},
    "SnapshotStore": {"place", "release", "observed", "view"},
    "Statistics": {"mailbox_depths", "messages_received"},
    "Status": {"timeout_s"},
}
"""Members that are for Hostler itself."""
OWN_PARAMETERS = re.compile(r"(, )?\b(rounds: bool=False|(between_rounds|seen|now): [^=]*=None)")
"""Parameters that only Hostler passes."""
INTERNAL = {"Engines", "Guest", "Inspection", "NodeTable", "Timeline", "Update"}
"""Types that only Hostler passes."""


def page():
    index = ", ".join(f"[`{name}`](#{name.replace('.', '')})" for name in MODULES)
    mentioned = []
    lines = [HEAD, index, *(line for name in MODULES for line in _module(name, mentioned))]
    lines += ["\n## Types that the above take or return\n\nUse their members, but do not import them.\n"]
    briefs = {}
    for cls in mentioned:  # it grows on the way
        if cls.__name__ not in _exported() | INTERNAL and cls not in briefs:
            briefs[cls] = _brief(cls, _members_of(cls, mentioned), made=False)
    return "\n".join([*lines, *sorted(briefs.values())]) + "\n"


def _module(name, mentioned):
    module, classes = importlib.import_module(name), []
    yield f"\n## {name}\n\n{_prose(module.__doc__).partition(chr(10))[0]}\n"
    for public in sorted(module.__all__, key=str.lower):
        home, node, doc = _definition(name, public)
        if isinstance(node, ast.ClassDef):
            classes.append((getattr(module, public), doc))
        else:
            mentioned += _types_in(node, home)
            yield _item(_head(node) if hasattr(node, "args") else public, doc)
    for cls, doc in classes:
        members = _members_of(cls, mentioned)
        yield _brief(cls, members, made=True) if name == "hostler.objects" else _section(cls, doc, members)


def _section(cls, doc, members):
    heads = [(_head(node).replace("__init__", cls.__name__), said) for node, said in members.values()]
    parts = f"### {_title(cls)}", _prose(doc or ""), "\n".join(_item(*each) for each in heads)
    return "\n" + "\n\n".join(filter(None, parts))


def _brief(cls, members, made):
    heads = [
        _head(node).replace("__init__", cls.__name__) if hasattr(node, "args") else name
        for name, (node, _) in members.items()
        if made or name != "__init__"
    ]
    return f"- **{_title(cls)}** " + ", ".join(f"`{head}`" for head in heads)


def _title(cls):
    bases = [base.__name__ for base in cls.__mro__[1:]]
    shown = [name for name in bases if name in _exported() or name.endswith(("Error", "Exception"))]
    return f"{cls.__name__}({shown[0]})" if shown else cls.__name__


def _members_of(cls, mentioned):
    """Its own, and those of bases that are not listed themselves."""
    members = {}
    for base in cls.__mro__:
        if not base.__module__.startswith("hostler") or (base is not cls and base.__name__ in _exported()):
            break
        for name, (node, doc) in _names(_definition(base.__module__, base.__name__)[1]).items():
            is_public = name[0] != "_" or (name == "__init__" and cls.__name__ not in HANDED_OUT)
            is_public &= name not in LEFT_OUT.get(cls.__name__, ())
            if is_public and name in ONLY.get(cls.__name__, [name]) and name not in members:
                members[name] = node, doc
                mentioned += _types_in(node, base.__module__)
    return members


def _types_in(node, module_name):
    found = (getattr(sys.modules[module_name], word, None) for word in re.findall(r"\w+", _head(node)))
    return [each for each in found if inspect.isclass(each) and each.__module__.startswith("hostler")]


@cache
def _exported():
    return {name for each in MODULES for name in importlib.import_module(each).__all__}


@cache
def _source(module_name):
    path = Path(inspect.getfile(importlib.import_module(module_name)))
    return ast.parse(next(filter(Path.exists, [path.with_suffix(".pyi"), path])).read_text())


def _definition(module_name, name):
    """The module that defines a name, the statement and its docstring."""
    if found := _names(_source(module_name)).get(name):
        return module_name, *found
    imports = (node for node in _source(module_name).body if isinstance(node, ast.ImportFrom))
    origin = next(node for node in imports if name in (alias.name for alias in node.names))
    return _definition(f"{module_name}.{origin.module}" if origin.level else origin.module, name)


def _names(scope):
    """What a module or class defines, with the attributes that its methods set."""
    names = {}
    for node, after in zip(scope.body, [*scope.body[1:], None], strict=True):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            says = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
            target = re.match(r"[\w.]*", ast.unparse(node))[0]  # ``Status.OK = ...`` must not hide the class
            names[target or "_"] = node, after.value.value if says else None
        elif hasattr(node, "name"):
            names[node.name] = node, ast.get_docstring(node)
    for node in ast.walk(scope) if isinstance(scope, ast.ClassDef) else ():
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and _head(node.value) == "self"
        ):
            names.setdefault(node.attr, (ast.Name(node.attr), None))
    return names


def _head(node):
    if not hasattr(node, "args"):
        return ast.unparse(node).removesuffix(" = enum.auto()").replace("'", '"')
    returns = ast.unparse(node.returns).strip("'")
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    if "property" in decorators:
        return f"{node.name}: {returns}"
    arguments = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(node.args)).replace("'", '"')
    arguments = OWN_PARAMETERS.sub("", arguments)
    lead = "async " * isinstance(node, ast.AsyncFunctionDef)
    if "contextmanager" in decorators:
        lead, returns = f"{lead}with ", re.sub(r"^\w+\[(.*)\]$", r"\1", returns)
    return f"{lead}{node.name}({arguments.replace('=', ' = ')})" + f" -> {returns}" * (returns != "None")


def _item(head, doc):
    return f"- `{head}`" + (f": {' '.join(_prose(doc).split())}" if doc else "")


def _prose(doc):
    paragraphs = inspect.cleandoc(doc).replace("``", "`").split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


if __name__ == "__main__":
    PAGE.write_text(page())
