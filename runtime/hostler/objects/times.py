"""Timestamps as seconds since 1970, and durations as seconds."""

import re
from datetime import UTC, datetime
from functools import lru_cache

_UNITS_PER_S = {"ns": 1e9, "us": 1e6, "µs": 1e6, "μs": 1e6, "ms": 1e3, "s": 1.0, "m": 1 / 60, "h": 1 / 3600}
_PART = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS_PER_S)})")


@lru_cache(maxsize=1024)
def seconds_of(timestamp: str) -> float:
    """A timestamp in seconds since 1970. A missing or invalid one counts as far in the past."""
    try:
        time = datetime.fromisoformat(timestamp)
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return 0.0


@lru_cache(maxsize=16)
def timestamp_of(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration_s(text: str) -> float | None:
    """For text such as ``1m30s``, or else None."""
    if not text or (text != "0" and _PART.sub("", text)):
        return None
    return round(sum((float(amount) / _UNITS_PER_S[unit] for amount, unit in _PART.findall(text)), 0.0), 9)
