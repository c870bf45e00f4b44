"""Resource versions, UIDs and timestamps that are the same in every run on the same input.

The clock stands still, one second after the newest time in the input. So whatever a run creates or
starts is younger than the input and ties with the rest of the run, however fast the machine is.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from zlib import crc32

from msgspec.structs import replace

from hostler.objects import Object, ObjectMeta, Pod


class Stamps:
    def __init__(self) -> None:
        self.version = 0
        self._set_clock(datetime(2026, 1, 1, tzinfo=UTC))

    def observe(self, objects: Iterable[Object]) -> None:
        """Move the clock past the times at which these were created and started."""
        newest = ""
        for obj in objects:
            if obj.metadata.creation_timestamp > newest:
                newest = obj.metadata.creation_timestamp
            if type(obj) is Pod and obj.status.start_time > newest:
                newest = obj.status.start_time
        if newest >= self.now:
            try:
                self._set_clock(datetime.fromisoformat(newest).astimezone(UTC) + timedelta(seconds=1))
            except (ValueError, OverflowError):
                return  # Such a time still sorts as text, the same way in every run.

    def created(self, meta: ObjectMeta, key: str) -> ObjectMeta:
        """With a new resource version, and a UID and a creation time unless it has them."""
        self.version += 1
        # The name and the clock keep it apart from the UIDs in files that other runs have saved.
        return replace(
            meta,
            uid=meta.uid or f"{crc32(key.encode()):08x}{self._uid_middle}{self.version:012x}",
            resource_version=str(self.version),
            creation_timestamp=meta.creation_timestamp or self.now,
        )

    def changed(self, meta: ObjectMeta) -> ObjectMeta:
        self.version += 1
        return replace(meta, resource_version=str(self.version))

    def _set_clock(self, time: datetime) -> None:
        self.now = time.strftime("%Y-%m-%dT%H:%M:%SZ")
        digits = f"{int(time.timestamp()):012x}"
        self._uid_middle = f"-{digits[:4]}-{digits[4:8]}-{digits[8:]}-"
