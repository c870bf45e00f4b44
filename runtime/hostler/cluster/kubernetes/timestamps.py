"""The time of day, as the API writes it."""

from datetime import UTC, datetime


def timestamp(precision: str = "microseconds") -> str:
    return datetime.now(UTC).isoformat(timespec=precision).replace("+00:00", "Z")
