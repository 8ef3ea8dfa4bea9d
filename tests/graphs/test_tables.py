import csv
import json
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.base import files
from mscgl.base.errors import InputError
from mscgl.graphs.tables import TEXT, find_table, read_table, restore_ids, workbooks, write_table
from mscgl.graphs.tables import records as json_tables

CLEAN = {"id": ["007", "7", "12"], "label": ["NA", "", "é"]}


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ["id"], ["label", "text"], **options)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("id,label\n007,NA\n7,\n12,é\n", [2, 3, 4]),
        ("\ufeffid;label\r\n007;NA\r\n7;\r\n12;é", [2, 3, 4]),
        ("id\tlabel\r007\tNA\r7\t\r12\té\r", [2, 3, 4]),
        (" ID , Label\n007 , NA\n7, \n12,\xa0é\n", [2, 3, 4]),
        ("\nid,label\n\n007,NA\n,\n7,\n12,é\n\n", [4, 6, 7]),
        ("id,label\n  \n007,NA,,\n7\n12,é\n", [3, 4, 5]),
        ("Export, March\n\nid;label\n007;NA\n7;\n12;é\n", [4, 5, 6]),
        ("ID\nsep=;\nid;label\n007;NA\n7;\n12;é\n", [4, 5, 6]),
        ('"Shop" export\nid,label\n007,NA\n7,\n12,é\n', [3, 4, 5]),
        (",id,label\n0,007,NA\n1,7,\n2,12,é\n", [2, 3, 4]),
        ('"id", "label", "note"\n"007", "NA", "two\nlines"\n"7","",""\n"12","é","a, b"\n', [2, 3, 4]),
    ],
)
def test_every_way_of_saving_gives_the_clean_table_and_its_own_row_numbers(tmp_path, content, rows):
    frame = read(tmp_path / "nodes.csv", content)
    assert frame.to_dict("list") == CLEAN
    assert frame.index.tolist() == rows


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"])
def test_the_five_formats_agree(tmp_path, suffix):
    frame = pd.DataFrame({" Id": [1, 22, 333], "LABEL": ["NA", None, "=x"], "price": [1.5, 2.0, None]})
    path = tmp_path / f"nodes{suffix}"
    {
        ".csv": frame.to_csv,
        ".tsv": lambda path: frame.to_csv(path, sep="\t"),
        ".jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        ".parquet": frame.set_index(" Id").to_parquet,
        ".xlsx": lambda path: frame.to_excel(path, startrow=2),
    }[suffix](path)
    table = read(path)
    assert table.to_dict("list") == {"id": ["1", "22", "333"], "label": ["NA", "", "=x"]}
    assert table.attrs["unused"] == ["price"]


def test_json_lines_may_differ_in_their_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(json_tables, "ROWS_AT_ONCE", 2)
    records = [{"id": 1.0}, {"ID": 2**70}, {"label": 0, "id": "c", "text": ["a", "b"]}]
    frame = read(tmp_path / "n.jsonl", "\n\n".join(map(json.dumps, records)))
    assert frame.to_dict("split") == {
        "index": [1, 3, 5],
        "columns": ["id", "label", "text"],
        "data": [["1", "", ""], [str(2**70), "", ""], ["c", "0", "a; b"]],
    }


def test_quotes_are_characters_in_a_tsv_without_quoting(tmp_path):
    frame = read(tmp_path / "n.tsv", 'id\ttext\n1\t"Crocodile" Dundee\n2\t"open\n3\tx\n')
    assert frame["text"].tolist() == ['"Crocodile" Dundee', '"open', "x"]


@pytest.mark.parametrize("mark", "\t|")
@pytest.mark.parametrize(
    "rows",
    [
        [["1", '"Big', 'Pipes 5"'], ["2", "x", "y"]],
        [["1", '"Big', "a"], ["2", "x", 'Pipes 5"']],
        [["1", "x", '"Big'], ["2", "y", "b"], ["3", 'Pipe 5"', "c"]],
    ],
)
def test_two_stray_quotes_do_not_join_cells_or_rows(tmp_path, mark, rows):
    content = "\n".join(map(mark.join, [["id", "label", "text"], *rows]))
    assert read(tmp_path / "n.tsv", content).to_numpy().tolist() == rows


def test_a_properly_quoted_tsv_keeps_its_line_breaks_and_tabs(tmp_path):
    cells = {"id": ["1", "2"], "label": ['5" a', "b\tc"], "text": ["one\ntwo\tthree\nfour", "x\n\ty"]}
    assert (
        read(tmp_path / "n.tsv", pd.DataFrame(cells).to_csv(sep="\t", index=False)).to_dict("list") == cells
    )


def test_a_renamed_column_wins_over_one_with_the_usual_name(tmp_path):
    frame = read(tmp_path / "n.csv", "id,Product ID,x\n1,a,2\n", rename={"id": "product_id"})
    assert frame["id"].tolist() == ["a"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("n.csv", "Title\nsku;label\n1;a\n", "no column 'id'; found 'sku', 'label'"),
        ("n.csv", "sku,text,label\n1,a,en\n2,b,id\n", "no column 'id'; found 'sku'"),
        ("n.csv", "id,label,Label\n1,a,b\n", "columns 2 and 3 are both named 'label'"),
        ("n.csv", "id,text,label\n1,a,b\n2,red, large,b\n3,c,d,e\n", "rows 3, 4: more cells than"),
        ("n.csv", 'id,text\n1,a\n2,"open\n3,c\n', "row 3: a quoted cell is not closed"),
        ("n.csv", b"id,text\n1,a\n2,caf\xe9\n", "line 3: not UTF-8"),
        ("n.csv", b"id,text\n" + b"1,a\n" * 9000 + b"2,\xe9\n", "line 9002: not UTF-8"),
        ("n.csv", "\n\n", "is empty"),
        ("n.jsonl", '{"id": 1}\n{"id": \n', "row 2: not JSON"),
        ("n.jsonl", '[{"id": 1}]\n', "row 1: expected one"),
        ("n.parquet", "id\n1\n", "cannot be read as .parquet"),
        ("n.xlsx", "id\n1\n", "cannot be read as .xlsx"),
        ("n.xls", "id\n1\n", "not a table"),
        ("absent.csv", None, "No such file"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_faulty_or_ambiguous_file_gets_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name, content)


def test_a_workbook_needs_exactly_one_fitting_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    for row in (["id"], [12.0]):
        (book["May"] if "May" in book else book.create_sheet("May")).append(row)
    book.save(tmp_path / "n.xlsx")
    assert read(tmp_path / "n.xlsx")["id"].tolist() == ["12"]
    book.create_sheet("June").append(["id"])
    book.save(tmp_path / "n.xlsx")
    with pytest.raises(InputError, match="May, June"):
        read(tmp_path / "n.xlsx")


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        read(tmp_path / "n.csv", "id\n" + "x" * (files.MAX_LINE + 1))
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK", files.MIB)
    with zipfile.ZipFile(tmp_path / "n.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(2 * files.MIB))
    with pytest.raises(InputError, match="unpacks to 2 MiB, past the limit"):
        read(tmp_path / "n.xlsx")


def test_two_candidate_files_are_ambiguous(tmp_path):
    (tmp_path / "Nodes.CSV").touch()
    assert find_table(tmp_path, "nodes") == tmp_path / "Nodes.CSV"
    (tmp_path / "nodes.xlsx").touch()
    with pytest.raises(InputError, match="has both"):
        find_table(tmp_path, "nodes")


@pytest.mark.parametrize(
    ("ids", "restored"),
    [
        (["12.0", "13", "a", "007", "14,00"], ["12", "13", "a", "007", "14"]),
        (["1.0", "1.5"], ["1.0", "1.5"]),
        (["12.0", "12"], ["12.0", "12"]),
        (["1,000", "2.000"], ["1,000", "2.000"]),
    ],
)
def test_point_zero_is_dropped_only_where_a_spreadsheet_added_it(ids, restored):
    assert restore_ids(pd.Series(ids, dtype=TEXT)).tolist() == restored


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    cells = ["=1+1", "@a", "+x", "-1+1", " =a", "\tb", "-1", "+2.5", "-1e-3", "it's"]
    write_table(pd.DataFrame({"=head": cells, "n": -0.5}), tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=head", *("'" + cell for cell in cells[:6]), *cells[6:]]
    assert rows[1][1] == "-0.5"
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


@given(st.lists(st.text("'=-+@1.e,;\"\n\r\t aé|", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_what_is_written_is_read_back_exactly(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_table(pd.DataFrame({"id": cells, "label": cells}), path)
    assert read(path).to_dict("list") == {"id": cells, "label": cells}


def test_output_for_programs_is_untouched_and_booleans_are_lower_case(tmp_path):
    frame = pd.DataFrame(
        {"id": ["@ann", "é\t=1"], "confidence": [0.1 + 0.2, None], "accepted": [True, False]}
    )
    for suffix in ("parquet", "jsonl", "tsv", "csv"):
        write_table(frame, tmp_path / f"out.{suffix}")
        assert read(tmp_path / f"out.{suffix}")["id"].tolist() == frame["id"].tolist()
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame)
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_bytes().splitlines())) == [
        {"id": "@ann", "confidence": 0.1 + 0.2, "accepted": True},
        {"id": "é\t=1", "confidence": None, "accepted": False},
    ]
    assert (tmp_path / "out.tsv").read_bytes().splitlines()[1] == b"'@ann\t0.30000000000000004\ttrue"


def test_a_frame_is_a_table():
    frame = pd.DataFrame({"ID": [12.0, 13.0], "label": [pd.NA, " a"], "image": [b"\x89PNG", float("nan")]})
    table = read_table(frame.set_index("ID"), ["id"], ["label", "image"])
    assert table.to_dict("list") == {"id": ["12", "13"], "label": ["", "a"], "image": [b"\x89PNG", ""]}


@pytest.mark.parametrize("end", ["```", "```\n", "```\r\n\r\n"])
@pytest.mark.parametrize("wanted", [["id", "text"], ["id"], ["text"]])
def test_a_table_in_a_markdown_fence_has_no_further_row(tmp_path, end, wanted):
    (path := tmp_path / "table.csv").write_text(f"```csv\nid,text\n1,tea\n2,a ``` b\n{end}", newline="")
    expected = {"id": ["1", "2"], "text": ["tea", "a ``` b"]}
    assert read_table(path, wanted).to_dict("list") == {name: expected[name] for name in wanted}
