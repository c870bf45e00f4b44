"""The scheduler's own settings."""

from typing import Annotated

import msgspec

from hostler.errors import InputError

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Only `seed` bears on where a pod goes. A count or a time that is not above 0 raises `InputError`."""

    seed: int = 0
    """Breaks ties between nodes."""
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
    max_bindings: Count = 16
    """Bindings in flight."""
    max_waiting: Count = 4096
    """Pods at ``permit`` or ``pre_bind``."""
    thread_rows: Count = 100_000
    """An array filter that must redo at least this many rows runs in a worker thread, beside the others."""

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if name not in ("seed", "cache") and not value > 0:
                raise InputError(f"the setting {name} must be above 0, not {value}")
