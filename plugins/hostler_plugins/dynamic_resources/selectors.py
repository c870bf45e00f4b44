"""CEL device selectors. Each compiles once, and runs once for each distinct device."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from hostler.objects import DeviceAttribute
from hostler_plugins.dynamic_resources import cel_values
from hostler_plugins.dynamic_resources.cel_cost import MAX_COST, cost
from hostler_plugins.dynamic_resources.pools import Model

if TYPE_CHECKING:
    from cel_expr_python import cel  # type: ignore[import-untyped]

MAX_LENGTH = 10 * 1024
_MAX_MESSAGE = 300
_VARIABLES = ("device", "padded")

_STRING = r"""(?:"((?:[^"\\\n]|\\.)*+)"|'((?:[^'\\\n]|\\.)*+)')"""
_STRING_OR_LOOKUP = re.compile(rf"{_STRING}|(?<![\w.])(device)(?=\s*\.\s*(?:attributes|capacity)\s*\[)")
_MISSING_KEY = re.compile(r'Key not found in map : "?(.*?)"?$')
_NOISE = re.compile(r"^(?:[A-Z_]+: )+| \[[A-Z_]+\]$")


class SelectorError(Exception):
    """The expression does not compile, or fails on a device."""


class CelMissing(SelectorError):
    """No expression can be evaluated on this system."""


class Selector:
    """Raises `SelectorError` for an expression that does not compile.

    Kubernetes gives an empty map for any unknown domain, and the library's maps have no defaults. So
    ``device.attributes[...]`` is read from `padded`, a copy with each string of the expression as a domain,
    while ``"x" in device.attributes`` sees the device as it is.
    """

    def __init__(self, expression: str) -> None:
        if len(expression) > MAX_LENGTH:
            raise SelectorError(f"CEL compile error: the expression is longer than {MAX_LENGTH} characters")
        self._domains = {found[1] or found[2] or "" for found in _STRING_OR_LOOKUP.finditer(expression)}
        source = _STRING_OR_LOOKUP.sub(lambda found: "padded" if found[3] else found[0], expression)
        try:
            self._program = _environment().compile(source)
        except RuntimeError as error:
            raise SelectorError(f"CEL compile error: {_wording(error)}") from None
        if (result := self._program.return_type().name()) not in ("BOOL", "DYN"):
            raise SelectorError(f"CEL compile error: must evaluate to bool, not {result.lower()}")
        if cost(self._program.serialize(), _VARIABLES) > MAX_COST:
            raise SelectorError(
                f"CEL compile error: too complex, its cost may exceed the limit of {MAX_COST}"
            )
        self._answers: WeakKeyDictionary[Model, bool | str] = WeakKeyDictionary()

    def matches(self, model: Model) -> bool:
        """Raises `SelectorError`."""
        answer = self._answers.get(model)
        if answer is None:
            answer = self._answers[model] = self._evaluate(model)
        if isinstance(answer, str):
            raise SelectorError(f"CEL runtime error: {answer}")
        return answer

    def _evaluate(self, model: Model) -> bool | str:
        try:
            device = _variable(model)
            empty: dict[str, Any] = {domain: {} for domain in (*self._domains, model.driver)}
            padded = {field: empty | device[field] for field in ("attributes", "capacity")}
            result = self._program.eval(data={"device": device, "padded": padded})
        except (RuntimeError, ValueError) as error:
            return _wording(error)
        kind = result.type().name()
        if kind == "BOOL":
            return bool(result.value())
        return _wording(result.value()) if kind == "ERROR" else f"the result is {kind.lower()}, not bool"


compiled = lru_cache(maxsize=1024)(Selector)


def _variable(model: Model) -> dict[str, Any]:
    capacity = {name: cel_values.quantity(each.value.nano) for name, each in model.device.capacity.items()}
    attributes = {name: _plain(each) for name, each in model.device.attributes.items()}
    return {
        "driver": model.driver,
        "allowMultipleAllocations": model.device.allow_multiple_allocations,
        "attributes": _by_domain(attributes, model.driver),
        "capacity": _by_domain(capacity, model.driver),
    }


def _plain(attribute: DeviceAttribute) -> object:
    if attribute.version is not None:
        return cel_values.version(attribute.version)
    for value in attribute.integer, attribute.boolean, attribute.string:
        if value is not None:
            return value
    raise ValueError("an attribute has no int, bool, string or version")


def _by_domain(values: dict[str, Any], driver: str) -> dict[str, dict[str, Any]]:
    domains: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for qualified, value in values.items():
        domain, _, name = qualified.rpartition("/")
        domains[domain or driver][name] = value
    return dict(domains)


def _wording(error: object) -> str:
    text = _NOISE.sub("", str(error).partition("\n")[0])
    return _MISSING_KEY.sub(r"no such key: \1", text)[:_MAX_MESSAGE]


@cache
def _environment() -> "cel.Env":
    """The library is large, and has no wheel for some platforms, so it is imported only here."""
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import (  # type: ignore[import-untyped]
            ext_bindings,
            ext_lists,
            ext_optional,
            ext_strings,
        )
    except ImportError as error:
        raise CelMissing(
            f"CEL selectors need the package cel-expr-python, which is missing here: {error}"
        ) from None

    overloads = defaultdict(list)
    for signature, function in cel_values.FUNCTIONS.items():
        name, *types = re.findall(r"\w+", signature)
        *parameters, result = (getattr(cel.Type, each.upper()) for each in types)
        overloads[name].append(cel.Overload(signature, result, parameters, signature[0] == ".", function))
    return cel.NewEnv(
        variables=dict.fromkeys(_VARIABLES, cel.Type.Map(cel.Type.STRING, cel.Type.DYN)),
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
    )
