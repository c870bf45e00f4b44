"""Durations as Kubernetes writes them, such as ``1m30s``."""

from hostler.manifests.problems import FieldError
from hostler.objects.times import duration_s


def seconds(text: object, key: str) -> float:
    """Raises `FieldError` about the key."""
    if not isinstance(text, str) or (amount_s := duration_s(text)) is None:
        raise FieldError(key, f"expected a duration such as 500ms or 1m30s, got {text!r}")
    return amount_s
