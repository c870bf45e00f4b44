"""The timestamps of objects, as seconds since 1970."""

from datetime import UTC, datetime
from functools import lru_cache


@lru_cache(maxsize=1024)
def seconds_of(timestamp: str) -> float:
    """One that is absent or cannot be read lies far in the past."""
    try:
        time = datetime.fromisoformat(timestamp)
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return 0.0


@lru_cache(maxsize=16)
def timestamp_of(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
