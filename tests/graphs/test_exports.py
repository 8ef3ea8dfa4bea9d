"""Files as shops and spreadsheets export them. Those in exports/ are small samples of one kind each."""

import base64
import bz2
import gzip
import io
import json
import lzma
import re
import uuid
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from mscgl.base.errors import InputError
from mscgl.graphs.importers.markup import without_markup
from mscgl.graphs.importers.picture_cells import first_picture
from mscgl.graphs.tables import opening, read_table
from mscgl.importing import import_table
from tests.graphs.test_rows import png

SAMPLES = Path(__file__).parent / "exports"
USUAL = {"id": "sku", "label": "kind", "text": "title"}
GARDEN = {"id": "code", "label": "category", "text": "name"}
MUGS, TOOLS = {"Mugs": 4, "Lamps": 4}, {"Spades": 4, "Hoses": 4, "Pots": 4}
CLEAN = pd.DataFrame(
    {
        "sku": [f"A{at}" for at in range(8)],
        "title": [f"Café {at}" for at in range(8)],
        "kind": ["Mugs"] * 4 + ["Lamps"] * 4,
    }
)


class Result:
    def __init__(self, table, out, **options):
        imported = import_table(table, out / "out", **USUAL | options)
        (self.task,) = imported.tasks
        self.nodes = read_table(self.task.folder / "nodes.csv", ["id"], others=True).set_index("id")
        self.notes = "\n".join([*self.task.notes, *imported.notes])

    def picture(self, node):
        return (self.task.folder / self.nodes["image"][node]).read_bytes()

    def is_clean(self):
        return self.nodes[["text", "label"]].reset_index().to_numpy().tolist() == CLEAN.to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "options", "nodes", "classes", "texts", "note"),
    [
        (
            "commas-in-last-column/a.csv",
            {},
            8,
            MUGS,
            {"A3": "Tall latte mug, white", "A7": "Clip lamp, black, small"},
            "rows 4, 8",
        ),
        ("compressed-and-other-suffixes/a.csv.gz", {}, 8, MUGS, {}, ""),
        ("compressed-and-other-suffixes/c.zip", {}, 8, MUGS, {}, ""),
        ("compressed-and-other-suffixes/d.txt", GARDEN, 12, TOOLS, {}, ""),
        ("compressed-and-other-suffixes/e.json", {}, 8, MUGS, {}, ""),
        ("compressed-and-other-suffixes/f.xlsm", GARDEN, 12, TOOLS, {}, ""),
        (
            "continuation-rows/a.csv",
            {"id": "Handle", "label": "Type", "image": "Image Src"},
            8,
            MUGS,
            {"blue-stoneware-mug": "Blue stoneware mug"},
            "(?s)8 pictures given by URL.*/0.jpg.*4 rows folded",
        ),
        (
            "excel-escapes/a.xlsx",
            {},
            9,
            {"Mugs": 5, "Lamps": 4},
            {"A1": "Blue stoneware mug\nHolds a pint"},
            "",
        ),
        (
            "html-in-cells/a.csv",
            {"text": "body"},
            8,
            MUGS,
            {"A1": "Blue stoneware mug", "A8": "Glass bedside lamp"},
            "",
        ),
        ("ids-with-leading-zeros/a.csv", {}, 8, MUGS, {"00121": "Blue stoneware mug"}, ""),
        ("labels-with-point-zero/a.csv", {}, 16, {"310": 8, "425": 8}, {}, "'310' / '310.0'"),
        ("merged-cells/a.xlsx", {}, 8, MUGS, {}, ""),
        ("minus-one-labels/a.csv", {}, 8, {"0": 3, "1": 3, "-1": 2}, {}, "data.no_label=-1"),
        ("minus-one-labels/a.csv", {"settings": ["data.no_label=-1"]}, 8, {"0": 3, "1": 3}, {}, ""),
        ("missing-value-markers/a.csv", {}, 11, MUGS, {}, "no label, for 3 nodes"),
        ("missing-value-markers/c.xlsx", {}, 10, MUGS, {}, ""),
        ("near-duplicate-labels/a.csv", {}, 9, MUGS | {"Mugs.": 1}, {}, "'Mugs' / 'Mugs.'"),
        (
            "no-header/a.csv",
            {"id": "1", "text": "2", "label": "3"},
            8,
            {"3": 4, "7": 4},
            {"1": "Blue stoneware mug"},
            "",
        ),
        (
            "no-id-column/a.csv",
            {"id": None, "text": (), "label": None},
            8,
            MUGS,
            {"2": "Blue stoneware mug", "9": "Glass bedside lamp"},
            "row numbers",
        ),
        ("picture-lists/a.csv", {}, 8, MUGS, {}, "7 pictures given by URL.*'https://shop.example/A1-1.jpg'"),
        (
            "second-header-row/a.tsv",
            {"id": "Seller SKU", "label": "Product Type", "text": "Product Name"},
            8,
            MUGS,
            {},
            "row 3",
        ),
        ("second-header-row/c.csv", {}, 8, MUGS, {}, "row 2"),
        ("several-sheets/a.xlsx", {"sheet": "home"}, 8, MUGS, {}, ""),
        ("several-sheets/a.xlsx", {"sheet": "Garden"}, 12, TOOLS, {}, ""),
        (
            "tsv-leading-quote/a.tsv",
            {},
            8,
            MUGS,
            {"A2": '"Summit enamel camping mug', "A6": 'Paper floor lamp 60"'},
            "",
        ),
        ("unasked-columns/a.csv", {}, 8, MUGS, {}, "'split' .* passed over"),
        ("windows-encodings/a.txt", {}, 8, MUGS, {"A1": "Café crème mug", "A5": "Lampe „Größe 2“"}, ""),
    ],
)
def test_each_sample_gives_its_right_result(tmp_path, name, options, nodes, classes, texts, note):
    result = Result(SAMPLES / name, tmp_path, **options)
    assert (result.task.nodes, result.task.classes) == (nodes, classes)
    assert {node: result.nodes["text"][node] for node in texts} == texts
    assert re.search(note, result.notes)


def test_the_samples_pictures_are_found(tmp_path):
    listed = Result(SAMPLES / "picture-lists/c.csv", tmp_path / "a", image="photos", **GARDEN)
    assert listed.picture("B1") == (SAMPLES / "picture-lists/c-photos/1.png").read_bytes()
    media = SAMPLES / "picture-paths-from-root/a-media"
    rooted = Result(media.with_name("a.csv"), tmp_path / "b", image="base_image", pictures=media)
    assert rooted.picture("A1") == (media / "m/u/1.png").read_bytes()
    inside = Result(SAMPLES / "pictures-inside-parquet/a.parquet", tmp_path / "c")
    assert Image.open(io.BytesIO(inside.picture("A1"))).getpixel((0, 0)) == (0, 255, 90)
    assert all((result.nodes["image"] != "").all() for result in (listed, rooted, inside))


def test_a_mark_for_none_links_nothing(tmp_path):
    result = Result(SAMPLES / "placeholder-links/a.csv", tmp_path, link_by="brand")
    edges = read_table(result.task.folder / "edges.csv", ["source", "target", "kind"])
    assert edges.to_numpy().tolist() == [["A1", "A2", "brand"], ["A7", "A8", "brand"]]


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


CSV = CLEAN.to_csv(index=False)
HEADER, *LINES = CSV.splitlines(keepends=True)
RECORDS = CLEAN.to_dict("records")
SAVED = {
    "packed.csv.bz2": bz2.compress(CSV.encode()),
    "packed.CSV.xz": lzma.compress(CSV.encode()),
    "packed.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "PACKED.JSONL.GZ": gzip.compress(CLEAN.to_json(orient="records", lines=True).encode()),
    "mac.zip": zipped({"README.txt": "Hello", "x/a.csv": CSV, "__MACOSX/x/._a.csv": "\0"}),
    "big-endian.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "wrapped.json": json.dumps({"count": 8, "products": RECORDS}),
    "lines.json": CLEAN.to_json(orient="records", lines=True),
    "pandas.json": CLEAN.to_json(),
    "joined.csv": "".join(["\ufeff", HEADER, *LINES[:4], "\ufeff", HEADER, *LINES[4:]]),
    "types.csv": "".join([HEADER, "Required,Required,Optional\n", *LINES]),
    "magento-1.csv": "".join([HEADER, LINES[0], ",,Sale\n", ",Tasse,\n", *LINES[1:]]),
    "magento-2.csv": "".join([HEADER, "A0,Tasse,\n", *LINES, "A3,Becher,Mugs\n"]),
    "unasked.csv": CLEAN.assign(image="yes", task=list("abcdefgh")).to_csv(),
}


@pytest.mark.parametrize("name", SAVED)
def test_other_ways_of_saving_give_the_clean_task(tmp_path, name):
    content = SAVED[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert Result(tmp_path / name, tmp_path).is_clean()


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CSV.encode("cp1252"), "line 2: not UTF-8.*--encoding", {"encoding": "cp1252"}),
        ("".join(LINES).encode(), "no header.*by position", {"id": "1", "text": "2", "label": "3"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, content, message, options):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Result(tmp_path / "a.csv", tmp_path)
    assert Result(tmp_path / "a.csv", tmp_path, **options).is_clean()
    assert (
        import_table(tmp_path / "a.csv", tmp_path / "next", recipe=tmp_path / "out").tasks[0].classes == MUGS
    )


def test_several_fitting_sheets_or_a_doubtful_first_row_name_their_option(tmp_path):
    with pytest.raises(InputError, match=r"Home, Garden.*--sheet"):
        Result(SAMPLES / "several-sheets/a.xlsx", tmp_path)
    (tmp_path / "a.csv").write_text("".join([HEADER, "Nummer,Titel,Art\n", *LINES]), "utf-8")
    assert re.search("row 2 .*--header-rows 2", Result(tmp_path / "a.csv", tmp_path / "a").notes)
    assert Result(tmp_path / "a.csv", tmp_path / "b", header_rows=2).is_clean()


def test_a_comma_that_shifts_the_label_is_not_taken_for_part_of_the_last_column(tmp_path):
    rows = [f"{line.strip()},about\n" for line in LINES]
    rows[2] = "A2,Mug, white,Mugs,about\n"
    (tmp_path / "a.csv").write_text("".join(["sku,title,kind,body\n", *rows]), "utf-8")
    with pytest.raises(InputError, match="row 4: more cells"):
        Result(tmp_path / "a.csv", tmp_path, text=["title", "body"])


def test_continuation_rows_take_their_products_task_and_fill_its_gaps(tmp_path):
    table = CLEAN.assign(department="Home", price=[None, *range(7)])
    more = pd.DataFrame({"sku": ["A0", "A1", "A0"], "price": [5, 6, 7]})
    result = Result(pd.concat([table, more]), tmp_path, task="department", column="price")
    assert result.is_clean()
    assert result.nodes["column:price"].tolist()[:2] == ["5", "0"]


def test_a_sheet_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["Spring"], ["id", "label", "text"], [7, "a", "x"], [8], ['="009"', None, "z"], [10]):
        sheet.append(row)
    sheet["A3"].number_format = "000"
    for cells in ("A1:C1", "B3:B5", "C3:C4"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    rows = read_table(tmp_path / "a.xlsx", ["id", "label", "text"]).to_numpy().tolist()
    assert rows == [["007", "a", "x"], ["8", "a", "x"], ["009", "a", "z"], ["10", "", ""]]


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    CLEAN.assign(kind=["Mugs"] * 4 + ["lamps"] * 4).to_parquet(tmp_path / "parts", partition_cols=["kind"])
    (tmp_path / "parts/_SUCCESS").touch()
    result = Result(tmp_path / "parts", tmp_path)
    assert (result.task.folder.name, result.task.classes) == ("parts", {"Mugs": 4, "lamps": 4})


def test_hugging_faces_parquet_has_named_classes_binary_ids_and_lists_of_pictures(tmp_path):
    ids = [uuid.UUID(int=at * 2**100 + 255) for at in range(9)]
    columns = {
        "sku": pa.array([one.bytes for one in ids], pa.binary(16)),
        "title": ["x"] * 9,
        "kind": [0, 1] * 4 + [-1],
        "image": [[{"bytes": png(at), "path": "gone.png"}] * 2 for at in range(8)] + [[]],
    }
    features = {"info": {"features": {"kind": {"names": ["Mugs", "Lamps"], "_type": "ClassLabel"}}}}
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps(features)}), tmp_path / "a.parquet")
    result = Result(tmp_path / "a.parquet", tmp_path)
    assert (result.nodes.index.tolist(), result.task.classes) == (list(map(str, ids)), MUGS)
    assert result.picture(str(ids[3])) == png(3)


def test_half_an_emoji_does_not_stop_a_json_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "text": "mug \\ud83d"}')
    assert read_table(tmp_path / "a.jsonl", ["id", "text"])["text"].tolist() == ["mug \ufffd"]


def test_a_file_that_unpacks_past_the_limit_or_is_cut_short_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MIB", 1024)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id\n" * 10**6))
    with pytest.raises(InputError, match="unpacks past the limit"):
        read_table(tmp_path / "a.csv.gz", ["id"])
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CSV.encode())[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "a.csv.gz", ["sku"])


@pytest.mark.parametrize(
    ("cell", "first"),
    [
        ("https://a.example/w_9,h_9/1.jpg, https://a.example/2.jpg", "https://a.example/w_9,h_9/1.jpg"),
        ("https://a.example/1.jpg|https://a.example/2.jpg", "https://a.example/1.jpg"),
        ("//cdn.example/1.jpg?v=2;//cdn.example/2.jpg", "https://cdn.example/1.jpg?v=2"),
        ("['https://a.example/1.jpg'\n 'https://a.example/2.jpg']", "https://a.example/1.jpg"),
        ('[{"id": 3, "src": "https:\\/\\/a.example\\/1.jpg"}]', "https://a.example/1.jpg"),
        ('<img alt="" src="//a.example/1.jpg">', "https://a.example/1.jpg"),
        ('["caf\\u00e9, 1.png", "2.png"]', "café, 1.png"),
        ("{a/1.png,a/2.png}", "a/1.png"),
        ("[sale] mug (2).png", "[sale] mug (2).png"),
        ("no_selection", ""),
        ("[]", ""),
        ("data:image/png;base64," + base64.b64encode(png(1)).decode(), png(1)),
    ],
)
def test_a_cell_gives_its_first_picture(cell, first):
    assert first_picture(cell) == first


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (
            "<p>A <b>blue</b>, H<sub>2</sub>O</p><ul><li>mug<li>cup</ul><style>p{}</style>",
            "A blue, H2O mug cup",
        ),
        ("&lt;p&gt;Salt &amp;amp; pepper&lt;/p&gt;", "Salt & pepper"),
        ("<p>size < 5 &amp; x &gt; 7</p>", "size < 5 & x > 7"),
        ("Love&#39;s 5&quot; comb", "Love's 5\" comb"),
        ("Blue<BR>mug", "Blue mug"),
        ("<![CDATA[<p>Blue</p> mug]]>", "Blue mug"),
        ("Arts&notes; &eacute;", "Arts&notes; é"),
        *(
            (plain, plain)
            for plain in ("a < b", "5<6", "a<b and c>d", "<Limited Edition>  mug", "R&D&copy", "x<y")
        ),
    ],
)
def test_markup_goes_and_plain_text_stays(cell, text):
    assert without_markup(cell) == text
