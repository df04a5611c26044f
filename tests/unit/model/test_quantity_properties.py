import math
from contextlib import suppress
from fractions import Fraction

from hypothesis import example, given
from hypothesis import strategies as st

from muster.framework import QuantityError, format_amount, parse_quantity, to_amount

LARGEST = 2**63 - 1
SCALES = {
    **{name: Fraction(1000) ** power for power, name in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{name}i": Fraction(1024) ** power for power, name in enumerate("KMGTPE", 1)},
    **{f"{letter}{power}": Fraction(10) ** power for letter in "eE" for power in (-20, -2, 0, 3, 20)},
}
resources = st.sampled_from(["cpu", "memory", "ephemeral-storage", "hugepages-2Mi", "nvidia.com/gpu"])


def digits(least, most):
    return st.text("0123456789", min_size=least, max_size=most)


@given(resources, digits(1, 20), digits(0, 10), st.sampled_from(list(SCALES)))
def test_a_quantity_is_exact_and_its_amount_rounds_up(resource, whole, decimals, suffix):
    text = f"{whole}.{decimals}{suffix}"
    exact = min(Fraction(int(whole + decimals), 10 ** len(decimals)) * SCALES[suffix], LARGEST)
    assert parse_quantity(text) == exact == -parse_quantity(f"-{text}")
    assert to_amount(resource, text) == min(math.ceil(exact * (1000 if resource == "cpu" else 1)), LARGEST)


@given(digits(1, 11), st.sampled_from(["", "m", "Ki", "Mi", "Gi"]))
@example("999999999", "Gi")
@example("9999999999", "Gi")
def test_the_usual_forms_read_as_the_exact_ones_do(number, suffix):
    assert to_amount("cpu", number + suffix) == min(parse_quantity(number + suffix) * 1000, LARGEST)


@given(resources, st.integers(0, LARGEST), st.sampled_from([1, 1000, 2**10, 2**30, 2**60]))
def test_an_amount_reads_back_as_it_was_shown(resource, amount, step):
    amount -= amount % step
    assert to_amount(resource, format_amount(resource, amount)) == amount


@given(resources, st.text() | st.text("0123456789.+-eEmKMi ") | st.floats() | st.integers())
def test_any_value_is_an_amount_or_is_refused(resource, value):
    with suppress(QuantityError):
        assert 0 <= to_amount(resource, value) <= LARGEST
