"""A KubeSchedulerConfiguration, version v1, to a `Config`."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from hostler.framework.config.durations import seconds
from hostler.framework.config.model import Client, Config, LeaderElection
from hostler.framework.config.upstream_arguments import Extender, extender_use
from hostler.framework.config.upstream_profiles import UpstreamProfile, to_profile
from hostler.framework.settings import Count, Settings
from hostler.framework.strict import camel, convert, under
from hostler.manifests.documents import parse_documents
from hostler.manifests.problems import FieldError
from hostler.objects import Document

KIND = "KubeSchedulerConfiguration"
API_VERSION = "kubescheduler.config.k8s.io/v1"

_NO_EFFECT = {
    "parallelism": "each plugin takes all nodes at once",
    "percentage_of_nodes_to_score": "every node is scored",
    "enable_profiling": "there is no profiling endpoint",
    "enable_contention_profiling": "there is no profiling endpoint",
    "delay_cache_until_active": "serve decides when to fill its cache",
}


class _Election(msgspec.Struct, frozen=True):
    leader_elect: bool = True
    lease_duration: str = "0s"
    renew_deadline: str = "0s"
    retry_period: str = "0s"
    resource_lock: Literal["", "leases"] = ""
    resource_name: str = ""
    resource_namespace: str = ""


class _Connection(msgspec.Struct, frozen=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 0
    burst: Annotated[int, msgspec.Meta(ge=0)] = 0


class _File(msgspec.Struct, frozen=True):
    api_version: str
    kind: str
    leader_election: _Election = _Election()
    client_connection: _Connection = _Connection()
    pod_initial_backoff_seconds: Count = 1
    pod_max_backoff_seconds: Count = 10
    profiles: tuple[UpstreamProfile, ...] = ()
    extenders: tuple[Extender, ...] = ()
    parallelism: int | None = None
    percentage_of_nodes_to_score: int | None = None
    enable_profiling: bool = False
    enable_contention_profiling: bool = False
    delay_cache_until_active: bool = False


def from_documents(documents: list[Document], source: str) -> Config:
    """Convert the one configuration among the documents, or in their ConfigMaps. Raises `FieldError`."""
    found = list(_search(documents, source))
    if len(found) != 1:
        raise FieldError("", f"expected TOML, or one {KIND} in YAML or JSON; found {len(found) or 'none'}")
    if (version := found[0].get("apiVersion")) != API_VERSION:
        raise FieldError("apiVersion", f"{version} is not read, as in kube-scheduler; use {API_VERSION}")
    file = convert(_File, found[0], camel_case=True)
    notes, extenders, profiles = list(_idle_settings(file)), [], []
    for position, extender in enumerate(file.extenders):
        with under(f"extenders[{position}]"):
            extenders.append(extender_use(f"Extender{position + 1}", extender))
        if extenders[-1].args.tls.insecure and not extender.tls_config.insecure:
            notes.append(
                f"extenders[{position}] has enableHTTPS and no CA, so its certificate is not checked"
            )
    if sum(use.serves("bind") for use in extenders) > 1:
        raise FieldError("extenders", "only one extender can have a bindVerb")
    ignored = tuple(
        r.name for each in file.extenders for r in each.managed_resources if r.ignored_by_scheduler
    )
    for position, profile in enumerate(file.profiles or [UpstreamProfile()]):
        with under(f"profiles[{position}]"):
            if not profile.scheduler_name and len(file.profiles) > 1:
                raise FieldError("schedulerName", "each of several profiles needs one")
            profiles.append(to_profile(profile, extenders, ignored, notes.append))
    with under("leaderElection"):
        election = _election(file.leader_election)
    connection = file.client_connection
    return Config(
        profiles=profiles,
        settings=Settings(
            initial_backoff_s=float(file.pod_initial_backoff_seconds),
            max_backoff_s=float(file.pod_max_backoff_seconds),
        ),
        leader_election=election,
        client=Client(
            qps=connection.qps if connection.qps > 0 else None,
            burst=connection.burst or 100,
            kubeconfig=connection.kubeconfig or None,
        ),
        notes=list(dict.fromkeys(notes)),
    )


def _search(documents: list[Any], source: str) -> Iterator[Document]:
    for document in documents:
        match document:
            case {"kind": kind} if kind == KIND:
                yield document
            case {"kind": "ConfigMap", "data": dict(entries)}:
                for key, text in entries.items():
                    if isinstance(text, str) and KIND in text:
                        yield from _search(parse_documents(text.encode(), f"{source}: data.{key}"), source)
            case {"items": list(items)}:
                yield from _search(items, source)


def _idle_settings(file: _File) -> Iterator[str]:
    for name, why in _NO_EFFECT.items():
        if getattr(file, name):
            yield f"{camel(name)} has no effect: {why}"
    if file.client_connection.content_type or file.client_connection.accept_content_types:
        yield "the content types in clientConnection have no effect: requests are in JSON"


def _election(given: _Election) -> LeaderElection:
    """As everywhere in this format, a zero or an empty string stands for the default."""
    if not given.leader_elect:
        return LeaderElection(enabled=False)
    usual = LeaderElection()
    try:
        return LeaderElection(
            name=given.resource_name or "kube-scheduler",
            namespace=given.resource_namespace or usual.namespace,
            duration_s=math.ceil(seconds(given.lease_duration, "leaseDuration")) or usual.duration_s,
            renew_deadline_s=seconds(given.renew_deadline, "renewDeadline") or usual.renew_deadline_s,
            retry_s=seconds(given.retry_period, "retryPeriod") or usual.retry_s,
        )
    except ValueError as error:
        raise FieldError("", str(error)) from None
