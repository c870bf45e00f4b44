"""Quantities as the API server spells them: ``0.5`` is ``500m``, and ``1024Mi`` is ``1Gi``."""

import re

from hostler.objects import Quantity

_NANO = 10**9
_DECIMAL_SUFFIXES = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")
_has_exponent = re.compile(r"[eE][-+]?[0-9]").search


def canonical(amount: Quantity, like: Quantity | None = None) -> str:
    """Binary, decimal or with an exponent, as it was written. A sum is written `like` its first term."""
    written = str(amount if like is None else like)
    if not amount.nano:
        return "0"
    if written.endswith("i") and amount.nano % _NANO == 0 and amount.value >= 1024:
        return str(Quantity.from_nano(amount.nano))
    digits, step = amount.nano, 0
    while digits % 1000 == 0 and step < len(_DECIMAL_SUFFIXES) - 1:
        digits, step = digits // 1000, step + 1
    suffix = _DECIMAL_SUFFIXES[step]
    return f"{digits}e{3 * step - 9}" if suffix and _has_exponent(written) else f"{digits}{suffix}"
