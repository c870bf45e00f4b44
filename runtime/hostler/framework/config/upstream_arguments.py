"""kube-scheduler's plugin arguments and extenders to ours. Most differ only in being camelCase."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from hostler.framework.config.durations import seconds
from hostler.framework.profile import PluginUse
from hostler.framework.registry import find_plugin
from hostler.framework.strict import camel, convert, under
from hostler.manifests.problems import FieldError
from hostler.objects import Document, to_data

_WholeSeconds: Any = Annotated[int, msgspec.Meta(ge=0)]


class _Managed(msgspec.Struct, frozen=True):
    name: str
    ignored_by_scheduler: bool = False


class _Tls(msgspec.Struct, frozen=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class Extender(msgspec.Struct, frozen=True):
    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, msgspec.Meta(ge=0)] = 0
    enable_https: bool = False
    tls_config: _Tls = _Tls()
    http_timeout: str = "0s"
    node_cache_capable: bool = False
    managed_resources: tuple[_Managed, ...] = ()
    ignorable: bool = False


def arguments(name: str, given: Document, note: Callable[[str], None]) -> Any:
    """The plugin's typed arguments. Raises `FieldError`, or `InputError` for an unknown plugin."""
    args = {key: value for key, value in given.items() if key not in ("apiVersion", "kind")}
    match name, args:
        case "NodeResourcesFit", {"scoringStrategy": dict(strategy)}:
            args["scoringStrategy"] = _strategy(strategy, note)
        case "NodeResourcesBalancedAllocation", _:
            args = _with_default_weights(args)
        case "VolumeBinding", {"bindTimeoutSeconds": timeout}:
            del args["bindTimeoutSeconds"]
            with under("bindTimeoutSeconds"):
                args["bindTimeoutS"] = None if timeout is None else convert(_WholeSeconds, timeout)
        case "DynamicResources", _:
            for key in "filterTimeout", "bindingTimeout":
                if (timeout := args.pop(key, None)) is not None:
                    args[f"{key}S"] = seconds(timeout, key)
    return convert(find_plugin(name).args_type(), args, camel_case=True)


def _strategy(given: Document, note: Callable[[str], None]) -> Document:
    strategy = _with_default_weights(given)
    if not strategy.get("type"):
        raise FieldError("scoringStrategy.type", "a scoring strategy needs one, such as LeastAllocated")
    if strategy["type"] != "RequestedToCapacityRatio" and strategy.pop("requestedToCapacityRatio", None):
        note("requestedToCapacityRatio has no effect: the scoring strategy is of another type")
    return strategy


def _with_default_weights(given: Document) -> Document:
    """An empty list of resources and a weight of 0 both stand for the default."""
    table, resources = dict(given), given.get("resources")
    if isinstance(resources, list):
        table["resources"] = [
            {**item, "weight": item.get("weight") or 1} if isinstance(item, dict) else item
            for item in resources
        ] or None
    return table


def extender_use(name: str, given: Extender) -> PluginUse:
    """Raises `FieldError`."""
    if given.prioritize_verb and not given.weight:
        raise FieldError("weight", "an extender with a prioritizeVerb needs a positive weight")
    tls, plugin = given.tls_config, find_plugin("HTTPExtender")
    # With enableHTTPS and no authority to check against, kube-scheduler does not verify the server.
    insecure = tls.insecure or (given.enable_https and not tls.ca_file and not tls.ca_data)
    args = to_data(given)
    for key in "weight", "enable_https", "tls_config", "http_timeout":
        del args[key]
    args["managed_resources"] = [resource.name for resource in given.managed_resources]
    args["tls"] = to_data(tls) | {"insecure": insecure}
    args["timeout_s"] = seconds(given.http_timeout, "httpTimeout") or None
    weight = given.weight if given.prioritize_verb else 1
    try:
        return PluginUse(name, plugin, convert(plugin.args_type(), args), weight)
    except FieldError as fault:
        raise FieldError(camel(fault.path).replace("tls", "tlsConfig"), camel(fault.problem)) from None
