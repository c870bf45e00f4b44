"""Durations as Kubernetes writes them, such as ``1m30s``."""

import re

from hostler.manifests.problems import FieldError

_UNITS_PER_S = {"ns": 1e9, "us": 1e6, "µs": 1e6, "μs": 1e6, "ms": 1e3, "s": 1.0, "m": 1 / 60, "h": 1 / 3600}
_PART = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS_PER_S)})")


def seconds(text: object, key: str) -> float:
    """Raises `FieldError` about the key."""
    if not isinstance(text, str) or not text or (text != "0" and _PART.sub("", text)):
        raise FieldError(key, f"expected a duration such as 500ms or 1m30s, got {text!r}")
    return round(sum((float(amount) / _UNITS_PER_S[unit] for amount, unit in _PART.findall(text)), 0.0), 9)
