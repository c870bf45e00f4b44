"""The account of what each ResourceQuota has left."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests.canonical import canonical
from hostler.manifests.problems import describe
from hostler.manifests.usage import Usage, is_in_scope, usage_of
from hostler.objects import Object, Pod, Quantity, ResourceQuota
from hostler.objects.quota import ResourceQuotaStatus

_MUST_BE_GIVEN = "cpu", "limits.cpu", "limits.memory", "memory", "requests.cpu", "requests.memory"


class OverQuota(InputError):
    """The object is valid, but its namespace may not have it."""


@dataclass
class _Account:
    """`unseen` is what the quota's imported status counted beyond the objects that are known."""

    quota: ResourceQuota
    seen: Usage
    unseen: Usage

    def used(self, name: str) -> int:
        return self.seen[name] + self.unseen[name]


class Quotas:
    """Tell it of every change to an object. It costs nothing in a namespace that has no quota."""

    def __init__(self) -> None:
        self._accounts: dict[str, dict[str, _Account]] = {}

    def __bool__(self) -> bool:
        return bool(self._accounts)

    def copy(self) -> "Quotas":
        copy = Quotas()
        for namespace, accounts in self._accounts.items():
            copy._accounts[namespace] = {
                name: _Account(each.quota, each.seen.copy(), each.unseen) for name, each in accounts.items()
            }
        return copy

    def track(self, quotas: Iterable[ResourceQuota], objects: Iterable[Object]) -> None:
        """Take on new or changed quotas, given all the objects that exist."""
        fresh = Quotas()
        for quota in quotas:
            accounts = fresh._accounts.setdefault(quota.metadata.namespace or "default", {})
            accounts[quota.name] = _Account(quota, Usage(), Usage())
        for obj in objects if fresh else ():
            fresh.change(None, obj)
        for namespace, accounts in fresh._accounts.items():
            known = self._accounts.setdefault(namespace, {})
            for name, account in accounts.items():
                stated = Usage({resource: used.nano for resource, used in account.quota.status.used.items()})
                is_same = name in known and known[name].quota.status == account.quota.status
                account.unseen = known[name].unseen if is_same else stated - account.seen
                known[name] = account

    def forget(self, quota: ResourceQuota) -> None:
        accounts = self._accounts.get(namespace := quota.metadata.namespace or "default", {})
        accounts.pop(quota.name, None)
        if not accounts:
            self._accounts.pop(namespace, None)

    def change(self, old: Object | None, new: Object | None) -> None:
        for obj, count in (old, Usage.subtract), (new, Usage.update):
            if obj is not None and (accounts := self._covering(obj)):
                usage = usage_of(obj)
                for account in accounts:
                    count(account.seen, usage)

    def check(self, obj: Object) -> None:
        """Raises `OverQuota` for a new object that may not be added, in the API server's words."""
        accounts = self._covering(obj)
        usage = usage_of(obj) if accounts else Usage()
        for account in accounts:
            if isinstance(obj, Pod) and (missing := _not_given(obj, account.quota)):
                raise OverQuota(
                    f"{describe(obj)}: failed quota: {account.quota.name}: must specify {missing}"
                )
        for account in accounts:
            hard = account.quota.spec.hard
            asked = (name for name in sorted(hard) if usage[name])
            if over := [name for name in asked if account.used(name) + usage[name] > hard[name].nano]:
                requested, used, limited = (
                    ",".join(f"{name}={_amount(amount(name), hard[name])}" for name in over)
                    for amount in (usage.__getitem__, account.used, lambda name: hard[name].nano)  # noqa: B023
                )
                raise OverQuota(
                    f"{describe(obj)}: exceeded quota: {account.quota.name}, "
                    f"requested: {requested}, used: {used}, limited: {limited}"
                )

    def current(self, quota: ResourceQuota) -> ResourceQuota:
        """With what is used by now in its status."""
        account = self._accounts[quota.metadata.namespace or "default"][quota.name]
        used = {name: Quantity(_amount(account.used(name), like)) for name, like in quota.spec.hard.items()}
        return replace(quota, status=ResourceQuotaStatus(used))

    def to_pass_on(self, quota: ResourceQuota) -> ResourceQuota:
        """As `current` if the next account would otherwise lose what this one has not seen."""
        account = self._accounts[quota.metadata.namespace or "default"][quota.name]
        return self.current(quota) if account.unseen else quota

    def _covering(self, obj: Object) -> list[_Account]:
        accounts = obj.namespaced and self._accounts.get(obj.metadata.namespace or "default")
        return [each for each in accounts.values() if is_in_scope(obj, each.quota.spec)] if accounts else []


def _amount(nano: int, like: Quantity) -> str:
    return canonical(Quantity.from_nano(nano), like)


def _not_given(pod: Pod, quota: ResourceQuota) -> str:
    """A quota on CPU or memory needs every container to state it, unless the pod as a whole does."""
    spec, missing = pod.spec, []
    for name in () if spec.resources.requests or spec.resources.limits else _MUST_BE_GIVEN:
        field, _, resource = name.rpartition(".")
        containers = (*spec.containers, *spec.init_containers) if name in quota.spec.hard else ()
        lacking = (
            each for each in containers if resource not in getattr(each.resources, field or "requests")
        )
        if names := sorted(each.name for each in lacking):
            missing.append(f"{name} for: {','.join(names)}")
    return "; ".join(missing)
