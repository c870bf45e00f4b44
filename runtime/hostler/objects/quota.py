"""Limits on what a namespace's objects may use in total."""

from hostler.objects.meta import Object, Record
from hostler.objects.quantity import ResourceList


class ScopeRequirement(Record, frozen=True):
    scope_name: str
    operator: str
    values: tuple[str, ...] = ()


class ScopeSelector(Record, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(Record, frozen=True):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class ResourceQuotaStatus(Record, frozen=True):
    used: ResourceList = {}


class ResourceQuota(Object, frozen=True):
    plural = "resourcequotas"

    spec: ResourceQuotaSpec = ResourceQuotaSpec()
    status: ResourceQuotaStatus = ResourceQuotaStatus()
