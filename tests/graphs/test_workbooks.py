import io
import re
import zipfile
from datetime import datetime

import openpyxl
import pytest

from mscgl.base.errors import InputError
from mscgl.graphs.tables import read_table

SHEET, STYLES = "xl/worksheets/sheet1.xml", "xl/styles.xml"
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
STRINGS = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"


def parts():
    """Of a workbook with one row: a number padded to 007, a date, and the text TEXT."""
    book = openpyxl.Workbook()
    book.active.append(["id", "day", "text"])
    book.active.append([7, datetime(2024, 3, 1), "TEXT"])
    book.active["A2"].number_format = "000"
    book.save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def read(folder, parts):
    with zipfile.ZipFile(folder / "a.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return read_table(folder / "a.xlsx", ["id", "day", "text"]).to_numpy().tolist()


def changed(parts, name, pattern, new):
    content, times = re.subn(pattern, lambda _: new, parts[name], count=1)
    assert times
    return parts | {name: content}


def with_text(stored, shared):
    if not shared:
        return changed(parts(), SHEET, "<t>TEXT</t>", stored)
    book = changed(parts(), SHEET, '<c r="C2".*?</c>', '<c r="C2" t="s"><v>0</v></c>')
    part = f'<Override PartName="/xl/strings.xml" ContentType="{STRINGS}"/>'
    book = changed(book, "[Content_Types].xml", "(?=<Override)", part)
    return book | {"xl/strings.xml": f'<sst xmlns="{MAIN}"><si>{stored}</si></sst>'}


@pytest.mark.parametrize("shared", [False, True], ids=["inline", "shared"])
@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("<t>boot_x005F_x1200_front.jpg</t>", "boot_x1200_front.jpg"),
        ("<t>boot_x1200_front.jpg</t>", "boot_x1200_front.jpg"),
        ("<t>a_x000D_b_x005F_x000D_c</t>", "a\rb_x000D_c"),
        ("<t>ax005F_b _xD83D__xDE00_</t>", "ax005F_b 😀"),
        ('<r><t>東</t></r><r><t>京</t></r><rPh sb="0" eb="2"><t>トウキョウ</t></rPh>', "東京"),
    ],
)
def test_a_text_is_unescaped_once(tmp_path, stored, text, shared):
    assert read(tmp_path, with_text(stored, shared)) == [["007", "2024-03-01", text]]


@pytest.mark.parametrize(
    ("name", "pattern", "new"),
    [
        (STYLES, "(?=<fill>)", "<fill/>"),
        (STYLES, '<color theme="1" ?/>', '<color rgb="red"/>'),
        (STYLES, '<family val="2" ?/>', '<family val="34"/>'),
        (STYLES, "builtinId", "biltinId"),
        (STYLES, "(?<=<cellXfs)", ' odd="1"'),
        (STYLES, "<cellStyleXfs.*</cellStyleXfs>", ""),
        ("docProps/core.xml", r"(?<=>)\d{4}-[^<]*", "yesterday"),
        (SHEET, '<c r="C2"', '<c r="C2" s="99"'),
    ],
)
def test_odd_styles_change_nothing(tmp_path, name, pattern, new):
    assert read(tmp_path, changed(parts(), name, pattern, new)) == [["007", "2024-03-01", "TEXT"]]


def test_a_number_whose_style_is_absent_is_plain(tmp_path):
    assert read(tmp_path, changed(parts(), SHEET, '(?<=<c r="A2" s=")\\d', "99"))[0][0] == "7"
    assert read(tmp_path, {name: part for name, part in parts().items() if name != STYLES})[0][0] == "7"


def test_what_openpyxl_rejects_gets_a_message(tmp_path):
    with pytest.raises(InputError, match=r"a\.xlsx: cannot be read as a workbook"):
        read(tmp_path, changed(parts(), SHEET, "<v>7</v>", "<v>seven</v>"))
