"""The scheduler's own settings."""

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec

from hostler.errors import InputError
from hostler.objects import Object
from hostler.objects.features import Features, Release, newest_kubelet

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Only `seed`, `kubernetes_version` and `feature_gates` bear on where a pod goes.

    A count or a time that is not above 0 raises `InputError`, as does an unknown version or gate.
    """

    seed: int = 0
    """Breaks ties between nodes."""
    kubernetes_version: str = ""
    """The release to decide as, such as ``1.36``. Empty means the cluster's if that is known, else 1.34."""
    feature_gates: dict[str, bool] = {}
    """kube-scheduler's feature gates, where they differ from the release's defaults."""
    cache: bool = True
    """Whether plugins' answers are kept. Decisions are the same either way."""
    batch_size: Count = 256
    batch_time_s: Seconds = 0.02
    """A batch ends, and the snapshot takes in the cluster's changes, after this many pods or this long."""
    mailbox_size: Count = 64
    """Messages, each of which may carry a batch."""
    initial_backoff_s: Seconds = 1.0
    max_backoff_s: Seconds = 10.0
    max_parked_s: Seconds = 300.0
    """An unschedulable pod is tried again after this long, even if nothing has changed."""
    assumption_s: Seconds = 30.0
    """A binding that the watch has not shown after this long is checked against the cluster."""
    max_bindings: Count = 512
    """Bindings in flight. One namespace gets at most three quarters of those that the others leave."""
    max_waiting: Count = 4096
    """Pods at ``permit`` or ``pre_bind``."""
    thread_rows: Count = 100_000
    """An array filter that must redo at least this many rows runs in a worker thread, beside the others."""

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if name not in ("seed", "kubernetes_version", "feature_gates", "cache") and not value > 0:
                raise InputError(f"the setting {name} must be above 0, not {value}")
        Features.of(self.kubernetes_version, self.feature_gates)

    def __hash__(self) -> int:
        return hash((self.seed, self.features))

    @property
    def features(self) -> Features:
        return Features.of(self.kubernetes_version, self.feature_gates)

    def for_cluster(self, version: str, gates: Mapping[str, bool] | None = None) -> "Settings":
        """These settings, with a cluster's version and gates where they have none of their own.

        Of the `gates`, those count that are not as `version` has them, so they carry over to another version.
        """
        return msgspec.structs.replace(
            self,
            kubernetes_version=self.kubernetes_version or version,
            feature_gates=Release.of(version, gates or {}).gates | self.feature_gates,
        )

    def for_objects(self, objects: Iterable[Object]) -> "Settings":
        """These settings, with the version of the newest kubelet unless they have one."""
        return self if self.kubernetes_version else self.for_cluster(newest_kubelet(objects))


def followed(settings: Settings) -> Release:
    """The version and gates by which manifests are admitted."""
    return Release(settings.kubernetes_version, settings.feature_gates)
