"""The .xlsx format, where openpyxl gets it wrong: the escapes in texts, and styles that it refuses."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_ESCAPE = re.compile("_x((?i:00[0189][0-9a-f]|00(?:20|5f|7f)|d[89a-f][0-9a-f]{2}|fff[ef]))_")
"""Only what a writer has cause to escape. pandas escapes nothing, and its `boot_x1200_.jpg` is a name."""
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def escape(text: str) -> str:
    """What XML cannot hold, and what Excel would take for an escape, as `_x000D_`."""
    return _UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def load(path: Path, data_only: bool) -> Any:
    """As `load_workbook` gives it read-only, but with texts as stored, and of the styles only `formats`."""
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.styles.numbers import is_date_format, is_timedelta_format

    reader = ExcelReader(path, read_only=True, data_only=data_only, keep_links=False)
    reader.read_manifest()
    reader.read_workbook()
    reader.shared_strings = _shared_strings(reader)
    book, formats = reader.wb, _number_formats(reader)
    book.formats = formats
    book._date_formats = {style for style, code in formats.items() if is_date_format(code)}
    book._timedelta_formats = {style for style, code in formats.items() if is_timedelta_format(code)}
    reader.read_worksheets()
    return book


def _shared_strings(reader: Any) -> list[str]:
    """openpyxl's own reading drops every `x005F_`, after which a text cannot be told from an escape."""
    from openpyxl.xml.constants import SHARED_STRINGS

    texts = []
    if part := reader.package.find(SHARED_STRINGS):
        with reader.archive.open(part.PartName[1:]) as file:
            for _, node in ElementTree.iterparse(file):
                if node.tag.endswith("}si"):
                    runs = [*node.findall("{*}t"), *node.findall("{*}r/{*}t")]
                    texts.append("".join(run.text or "" for run in runs))
                    node.clear()
    return texts


def _number_formats(reader: Any) -> dict[int, str]:
    """By the number of the style."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS
    from openpyxl.xml.constants import ARC_STYLE

    if ARC_STYLE not in reader.valid_files:
        return {}
    styles = ElementTree.fromstring(reader.archive.read(ARC_STYLE))
    codes = {str(number): code for number, code in BUILTIN_FORMATS.items()} | {
        one.get("numFmtId"): one.get("formatCode", "") for one in styles.findall("{*}numFmts/{*}numFmt")
    }
    return dict(enumerate(codes.get(one.get("numFmtId"), "") for one in styles.findall("{*}cellXfs/{*}xf")))
