import io
import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from mscgl.base.errors import InputError
from mscgl.graphs.tables import read_table, write_table, writing

TEXTS = ["=1+1", "#N/A", "007", "'=x", "a\rb\x01c", "boot_x1200_x000D_.jpg", "é😀"]
TABLE = pd.DataFrame({"id": TEXTS, "confidence": 0.123456, "accepted": True})
READERS = {
    "csv": pd.read_csv,
    "tsv": lambda file: pd.read_csv(file, sep="\t"),
    "json": lambda file: pd.DataFrame(json.load(file)),
    "jsonl": lambda file: pd.DataFrame(map(json.loads, file)),
    "parquet": pd.read_parquet,
    "xlsx": lambda file: pd.read_excel(file, engine="openpyxl"),
}
STARTS = {
    "": b"",
    ".gz": b"\x1f\x8b",
    ".bz2": b"BZh",
    ".xz": b"\xfd7zXZ",
    ".zst": b"(\xb5/\xfd",
    ".zip": b"PK",
}


@pytest.mark.parametrize("packing", STARTS)
@pytest.mark.parametrize("kind", READERS)
def test_a_file_is_what_its_name_says(tmp_path, kind, packing):
    write_table(TABLE, path := tmp_path / f"a.{kind.upper()}{packing}")
    assert path.read_bytes().startswith(STARTS[packing])
    assert read_table(path, ["id"])["id"].tolist() == TEXTS
    if not packing:
        found = READERS[kind](io.BytesIO(path.read_bytes()))
        pd.testing.assert_frame_equal(found.drop(columns="id"), TABLE.drop(columns="id"))


def test_an_archive_names_its_table(tmp_path):
    write_table(TABLE, tmp_path / "answers.zip")
    assert zipfile.ZipFile(tmp_path / "answers.zip").namelist() == ["answers.csv"]
    write_table(TABLE, tmp_path / "answers.csv.gz")
    assert pa.input_stream(tmp_path / "answers.csv.gz").read().startswith(b"id,confidence")


def test_in_a_workbook_a_text_is_text_and_a_long_number_keeps_its_digits(tmp_path):
    write_table(pd.DataFrame({"=head": ["=1+1", "#N/A"], "n": [12, 2**60 + 1]}), tmp_path / "a.xlsx")
    rows = openpyxl.load_workbook(tmp_path / "a.xlsx").active.iter_rows()
    assert [[(cell.value, cell.data_type) for cell in row] for row in rows] == [
        [("=head", "s"), ("n", "s")],
        [("=1+1", "s"), (12, "n")],
        [("#N/A", "s"), (str(2**60 + 1), "s")],
    ]


def test_what_a_sheet_cannot_hold_is_not_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_SHEET_ROWS", 2)
    for cells in (["a" * 40_000], ["a"] * 3):
        with pytest.raises(InputError, match="a sheet holds"):
            write_table(pd.DataFrame({"id": cells}), tmp_path / "a.xlsx")


@pytest.mark.parametrize("name", ["a.xls", "a.xlsm", "a.html", "a.feather", "a.tar.gz", "a.csv.7z", "a.npy"])
def test_another_format_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"end the name in one of \.csv"):
        write_table(TABLE, tmp_path / name)
    assert not any(tmp_path.iterdir())
