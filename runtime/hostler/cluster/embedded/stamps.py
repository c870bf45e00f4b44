"""Resource versions, UIDs, generated names and timestamps that are the same in every run on the same input.

Offline, the clock starts one second after the newest time in the input. So whatever a run creates or starts
is younger than the input.
"""

from collections.abc import Container, Iterable
from functools import lru_cache
from zlib import crc32

from msgspec.structs import replace

from hostler.cluster.embedded.clock import Clock
from hostler.objects import Object, ObjectMeta, Pod
from hostler.objects.times import seconds_of
from hostler.workloads.metadata import generated_name


class Stamps:
    def __init__(self, clock: Clock) -> None:
        self.version, self.name_count, self.clock = 0, 0, clock

    def observe(self, objects: Iterable[Object]) -> None:
        """Move the clock past the times at which these were created and started."""
        newest = ""
        for obj in objects:
            if obj.metadata.creation_timestamp > newest:
                newest = obj.metadata.creation_timestamp
            if type(obj) is Pod and obj.status.start_time > newest:
                newest = obj.status.start_time
        if newest >= self.clock.now:
            self.clock.advance_to(seconds_of(newest) + 1)

    def free_name(self, obj: Object, taken_keys: Container[str]) -> str:
        prefix, scope = obj.metadata.generate_name, obj.key
        while True:
            self.name_count += 1
            if scope + (name := generated_name(prefix, f"made {self.name_count}")) not in taken_keys:
                return name

    def created(self, meta: ObjectMeta, key: str, now: str) -> ObjectMeta:
        """With a new resource version, and a UID and a creation time unless it has them."""
        self.version += 1
        # The name and the time keep it apart from the UIDs in files that other runs have saved.
        return replace(
            meta,
            uid=meta.uid or f"{crc32(key.encode()):08x}{_uid_middle(now)}{self.version:012x}",
            resource_version=str(self.version),
            creation_timestamp=meta.creation_timestamp or now,
        )

    def changed(self, meta: ObjectMeta) -> ObjectMeta:
        self.version += 1
        return replace(meta, resource_version=str(self.version))


@lru_cache(maxsize=1)
def _uid_middle(now: str) -> str:
    digits = f"{int(seconds_of(now)):012x}"
    return f"-{digits[:4]}-{digits[4:8]}-{digits[8:]}-"
