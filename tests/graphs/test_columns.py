"""How a column is read: as numbers, measures, dates, truths or categories."""

from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.graphs.data.columns import Column
from mscgl.graphs.values.dates import read_dates
from tests.commands.cli import command
from tests.graphs.test_exports import SAMPLES


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (
            ["1,5", "2", "3", "4", "5", "ask"],
            "a number with a decimal comma; unreadable, so counted as empty: 1 cell",
        ),
        (["2 kg", "0.5kg", "700 G", ""], "a number in kg"),
        (['15.6"', '13"', "14 inches"], 'a number in "'),
        (["1 year", "2 years", "3 years"], "a number in years"),
        (["16/05/2024", "01/02/2024"], "a date with the day first"),
        (["2024-05", "May 2023"], "a date"),
        (["03/05/2024", "01/02/2024"], "a category, since no date shows if the day or the month is first"),
        (["TRUE", "False", "1"], "true or false"),
        (["M", "F"], "a category with 2 values"),
        (["32A", "34B", "36C", "36D"], "a category"),
        (["1.2.10", "1.3.11"], "a category"),
        (["SKU1", "SKU2"], "a category"),
    ],
)
def test_a_column_says_how_it_is_read(cells, words):
    assert Column.fit("c", cells).described(cells).startswith(f"the column 'c' is read as {words}")


@pytest.mark.parametrize(
    ("learned", "equal", "other"),
    [
        (["1.5", "2"], ["59.50", "59.5", "59,5 €"], "59"),
        (["1 kg", "2 kg"], ["0.7 kg", "700 g", "0,7KG", "0.7"], "0.7 g"),
        (
            ["2024-05-16"],
            ["2024-05-16", "5/16/24", "45428", "16.05.2024", "2024-05-16T02:00:00+02:00"],
            "2024-05-17",
        ),
        (["True", "False"], ["true", "1", "1.0", "t", "Yes", "VRAI"], "0"),
        (["1", "0"], ["1", "TRUE", "yes"], "False"),
        (["A7", "B2", "007"], ["007", "7", "7.0"], "70"),
    ],
)
def test_equal_values_have_equal_hashes(learned, equal, other):
    *same, different = Column.fit("c", learned).hashes([*equal, other]).tolist()
    assert len(set(same)) == 1
    assert len({0, same[0], different}) == 3


def test_a_stored_category_stays_one_and_goes_by_spelling():
    stored = Column.model_validate({"name": "c", "knots": [], "mark": "."})
    cells = ["2 kg", "2000 g", "1", "true", "007", "7"]
    assert len(set(stored.hashes(cells))) == 6
    assert stored.respelt(cells, []) == cells


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(
        [
            ("%Y-%m-%dT%H:%M:%SZ", None),
            ("%Y/%m/%d %H:%M:%S", None),
            ("%d.%m.%y %H:%M:%S", None),
            ("%B %d, %Y %I:%M:%S %p", None),
            ("%a, %d %b %Y %H:%M:%S GMT", None),
            ("%d/%m/%Y %H:%M:%S", "day"),
            ("%m-%d-%y %H:%M:%S", "month"),
        ]
    ),
)
def test_a_date_is_its_year_in_any_form(moment, form):
    days = (moment.replace(microsecond=0) - datetime(2000, 1, 1)).total_seconds() / 86400
    assert read_dates([moment.strftime(form[0])], form[1])[0] == pytest.approx(
        2000 + days / 365.2425, abs=1e-9
    )


@given(st.lists(st.text('0123456789-/.:, tkgmay"', max_size=12), max_size=6))
def test_any_cells_give_a_column_that_can_be_stored(cells):
    column = Column.fit("c", cells)
    assert Column.model_validate_json(column.model_dump_json()) == column


@pytest.mark.parametrize(
    ("learned", "later", "meant", "note"),
    [
        (["1,5", "2,25"], ["2.125", "3.5"], ["2,1250", "3,5"], "has the decimal mark '.' in this table"),
        (["1,5", "2,25"], ["2.125"], ["2125"], ""),
        (["16/05/2024"], ["5/6/2024", "5/16/2024"], ["2024-05-06", "2024-05-16"], "has the month first"),
        (["16/05/2024"], ["5/6/2024"], ["2024-06-05"], ""),
        (["2024-05-16"], ["5/6/2024"], [""], "counted as empty: 1 cell, such as '5/6/2024'"),
        (["1 kg"], ["2 m", "n/a"], ["", ""], "counted as empty: 1 cell, such as '2 m'"),
    ],
)
def test_a_doubtful_cell_follows_its_table_or_else_the_task(learned, later, meant, note):
    column, notes = Column.fit("c", learned), []
    np.testing.assert_array_equal(column.numbers(column.respelt(later, notes)), column.numbers(meant))
    assert [note in one for one in notes] == [True] * bool(note)


def test_import_and_check_say_how_each_column_was_read(tmp_path, capsys):
    options = "--label=kind", "--text=title", "--column=shipping_weight", f"--out={tmp_path}"
    assert command("import", "table", SAMPLES / "units-in-columns/a.tsv", *options) == 0
    assert command("check", tmp_path) == 0
    assert capsys.readouterr().out.count("the column 'shipping_weight' is read as a number in kg\n") == 2
