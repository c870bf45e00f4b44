import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostler.objects import Quantity, format_amount

seeded = settings(derandomize=True, deadline=None, database=None)
SCALES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{f"{e}{power}": Fraction(10) ** power for e in "eE" for power in (-12, -1, 0, 3, 20)},
}


@pytest.mark.parametrize(
    ("text", "value", "milli"),
    [
        ("100m", 1, 100),
        ("0.5Gi", 2**29, 2**29 * 1000),
        ("537e6", 537_000_000, 537_000_000_000),
        ("1E", 10**18, 10**21),
        ("1E3", 1000, 10**6),
        (".5", 1, 500),
        ("+1.", 1, 1000),
        ("1e-30", 1, 1),
        (0.1, 1, 100),
        (0, 0, 0),
    ],
)
def test_values_round_up(text, value, milli):
    assert (Quantity(text).value, Quantity(text).milli) == (value, milli)


@pytest.mark.parametrize(
    "text", ["", ".", "Gi", "1K", "1GB", "1 Gi", "1e", "1e1.5", "1,5", "٣", "1e999", "9" * 99]
)
def test_refused(text):
    with pytest.raises(ValueError, match=r"quantity|limit"):
        Quantity(text)


@seeded
@given(st.integers(0, 10**19), st.text("0123456789", max_size=12), st.sampled_from(sorted(SCALES)))
def test_equals_exact_arithmetic(whole, fraction, suffix):
    number = f"{whole}.{fraction}" if fraction else str(whole)
    exact, quantity = Fraction(number) * SCALES[suffix], Quantity(number + suffix)
    assert (quantity.value, quantity.milli) == (math.ceil(exact), math.ceil(exact * 1000))
    assert str(quantity) == number + suffix


@seeded
@given(st.integers(-(10**30), 10**30), st.integers(0, 2**20), st.sampled_from([0, 10, 30, 60]))
def test_from_nano_is_exact_and_ordered(nano, count, bits):
    other = count * 10**9 << bits
    a, b = Quantity(str(Quantity.from_nano(nano))), Quantity(str(Quantity.from_nano(other)))
    assert (a.nano, b.nano, a < b, a == b) == (nano, other, nano < other, nano == other)


def test_spellings_of_one_amount_are_one_key():
    assert len({Quantity("1Ki"), Quantity(1024), Quantity("1.024k"), Quantity("1024000m")}) == 1


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 0, "0"),
        ("cpu", 10_000, "10"),
        ("cpu", 250, "0.25"),
        ("memory", 3 << 29, "1.5Gi"),
        ("pods", 2048, "2048"),
    ],
)
def test_format_amount(resource, amount, text):
    assert format_amount(resource, amount) == text
