"""What a configuration file amounts to, whatever its format."""

from pathlib import Path
from typing import Annotated

import msgspec

from hostler.framework.profile import Profile
from hostler.framework.settings import Count, Seconds, Settings


class LeaderElection(msgspec.Struct, frozen=True, kw_only=True):
    """The Lease by which replicas of ``serve`` agree on the one that schedules."""

    enabled: bool = True
    name: str = ""
    """Empty means the first profile's scheduler name."""
    namespace: str = "kube-system"
    duration_s: Count = 15
    renew_deadline_s: Seconds = 10.0
    retry_s: Seconds = 2.0

    def __post_init__(self) -> None:
        if not self.retry_s < self.renew_deadline_s < self.duration_s:
            raise ValueError("the retry period must be below the renew deadline, and that below the duration")


class Client(msgspec.Struct, frozen=True, kw_only=True):
    """The limit on requests to the API server: `burst` at once, then `qps` a second. By default, none.
    `kubeconfig` names the cluster for ``hostler serve``, if its flags name none."""

    qps: Annotated[float, msgspec.Meta(gt=0)] | None = None
    burst: Count = 100
    kubeconfig: str | None = None


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """`notes` are lines to show the user. `path` is the file to read again for a reload, if there is one."""

    profiles: list[Profile]
    settings: Settings = Settings()
    leader_election: LeaderElection = LeaderElection()
    client: Client = Client()
    notes: list[str] = []
    path: Path | None = None
