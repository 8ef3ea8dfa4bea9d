"""Numbers as shops write them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mscgl.graphs.values.numbers import decimal_mark, read_numbers

SETTLED = {
    **dict.fromkeys(["1.299,00 €", "1,299.00", "1 299", "1\u202f299,00", "1'299", "CHF 1’299.-"], 1299),
    **dict.fromkeys(["R$ 1.299,00", "$1,299.00 USD", "1.299,- kr.", "１２９９円", "١٢٩٩", "1.299e3"], 1299),
    **dict.fromkeys(["12,5", "12.5", " +12.50 ", "EUR12,50", "12,50 zł", "US$12.5", "1,25E+01"], 12.5),
    **dict.fromkeys(["-12", "−12", "-$12", "$-12", "(12.00)", "($12)", "12-", "- 12 €"], -12),
    **dict.fromkeys(["12,-", "12,– €", "Rs.12", "Rs. 12/-", "12."], 12),
    **dict.fromkeys(["0,125", "0.125", ".125", "$.125", "12,5 %", "%12,5"], 0.125),
    **dict.fromkeys(["1,234,567", "1.234.567", "₹12,34,567", "1 234 567"], 1234567),
    "1234,567": 1234.567,
}
NO_NUMBERS = ["", " ", "-", ".", "€", "n/a", "nan", "inf", "1e999", "SKU123", "R15", "500 g", "5²", "1_000"]
NO_NUMBERS += ["1,2,3", "1.2.2024", "2024-01-02", "10-20", "12 34", "1,234.567,8", "--5", "(5", "1," * 9999]


@pytest.mark.parametrize("mark", [".", ",", None])
def test_a_cell_that_shows_its_mark_is_read_by_itself(mark):
    assert dict(zip(SETTLED, read_numbers(list(SETTLED), mark), strict=True)) == SETTLED
    assert np.isnan(read_numbers(NO_NUMBERS, mark)).all()


@pytest.mark.parametrize(
    ("cells", "mark", "first"),
    [
        (["2,500", "1.5"], ".", 2500),
        (["2,500", "1,000,000"], ".", 2500),
        (["2,500", "1,5"], ",", 2.5),
        (["2,500", "0,125"], ",", 2.5),
        (["2.500", "12,-"], ",", 2500),
        (["2.500", "1.5", "2.5", "3.5", "4.5", "5.5", "6,5"], ".", 2.5),
        (["$2,500", "$900"], ".", 2500),
        (["2.500 €"], ",", 2500),
        (["1,899 €", "1,9 €"], ",", 1.899),
        (["2,500", "900", "", "n/a"], None, np.nan),
        (["2,500", "1.5", "1,5"], None, np.nan),
        (["7"], None, 7),
    ],
)
def test_the_column_decides_the_other_cells(cells, mark, first):
    assert decimal_mark(cells) == mark
    np.testing.assert_equal(read_numbers(cells, mark)[0], first)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**12), 10**12)),
    st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]),
    st.sampled_from(["{}", "{} €", "USD {}", "£{}"]),
)
def test_prices_are_read_back_in_any_convention(cents, marks, form):
    cells = [form.format(f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks))) for cent in cents]
    assert read_numbers(cells, decimal_mark(cells)).tolist() == [cent / 100 for cent in cents]


@settings(derandomize=True, deadline=None)
@given(st.floats(allow_nan=False, allow_infinity=False), st.text("0123456789.,' -+e%€()/"))
def test_plain_floats_are_exact_and_no_text_raises(number, text):
    assert read_numbers([repr(number), text], ".")[0] == number
